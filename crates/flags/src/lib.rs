//! Command-line flags in kube-apiserver's syntax.
