//! CSV rows and JSON lines, and the placeholders that they fill.
