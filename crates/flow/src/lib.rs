//! API Priority and Fairness.
