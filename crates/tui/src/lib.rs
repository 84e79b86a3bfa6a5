//! The agent, full screen.
