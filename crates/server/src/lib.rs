//! Sandboxes over HTTP.
