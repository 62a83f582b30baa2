//! Custom resource definitions, and the resources that they define.
