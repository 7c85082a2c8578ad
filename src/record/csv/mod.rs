//! CSV input: rows under a header.
//!
//! `Csv` groups lines into rows and refuses any that could be misread. The `Header` that it finds
//! names the columns, and its `Dialect` splits a row into fields.

mod dialect;
mod header;
mod reader;
mod shape;
#[cfg(test)]
mod tests;

pub use dialect::Dialect;
pub use header::Header;
pub use reader::Csv;
