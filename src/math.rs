//! The few functions that the binary would take from glibc's libm. Loading that library is a
//! quarter of what a short run costs over `cat`.

#![allow(unsafe_code, reason = "these stand in for C functions of the same name and type")]

#[unsafe(no_mangle)]
extern "C" fn log(x: f64) -> f64 {
    libm::log(x)
}

#[unsafe(no_mangle)]
extern "C" fn log10(x: f64) -> f64 {
    libm::log10(x)
}

#[unsafe(no_mangle)]
extern "C" fn pow(x: f64, y: f64) -> f64 {
    libm::pow(x, y)
}

#[unsafe(no_mangle)]
extern "C" fn powf(x: f32, y: f32) -> f32 {
    libm::powf(x, y)
}
