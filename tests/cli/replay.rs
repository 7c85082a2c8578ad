//! Records sent when their own timestamps say, and events of several lines.
