//! Counters, gauges and histograms in the Prometheus text format.
