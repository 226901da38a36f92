"""The classes that users hold. Each makes a `Spec` of its settings, and keeps what is `Fitted`."""
