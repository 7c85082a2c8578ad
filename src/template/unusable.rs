//! Why a record cannot be given to COMMAND, and what the user can do about it.

use std::fmt;

/// What is wrong with a value and the cure, as the rest of a sentence that starts by naming it.
/// Placeholders in it, such as `{}` and `{:raw}`, are shown with the value's name.
pub type Fault = &'static str;

pub const HOLDS_NUL: Fault = "holds a NUL, which no argument can; use --stdin";

/// The record fails alone, and another attempt would fare no better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unusable(String);

impl Unusable {
    /// `name` is that of the placeholder that met the `Fault`, or empty for the whole record.
    pub fn new(fault: &str, name: &str) -> Unusable {
        let value = if name.is_empty() { "it".to_owned() } else { format!("its {{{name}}}") };
        let fault =
            fault.replace("{:", &format!("{{{name}:")).replace("{}", &format!("{{{name}}}"));
        Unusable(format!("{value} {fault}"))
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

pub fn fail_if(is_faulty: bool, fault: Fault) -> Result<(), Fault> {
    if is_faulty { Err(fault) } else { Ok(()) }
}
