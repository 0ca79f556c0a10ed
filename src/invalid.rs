//! The error of a case key whose value cannot be used.

/// The case reader adds the file and line of `key`.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{key} {problem}")]
pub struct Invalid {
    pub key: String,
    pub problem: String,
}

impl Invalid {
    /// Blames an error on what `key` names, such as a file.
    pub fn unusable(key: &str) -> impl FnOnce(anyhow::Error) -> Self {
        move |error| Self { key: key.into(), problem: format!("is of no use: {error:#}") }
    }
}

/// Returns an [`Invalid`] for `key` unless `holds`. The message continues the key as a sentence.
macro_rules! require {
    ($holds:expr, $key:expr, $($problem:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            let problem = format!($($problem)+);
            return Err($crate::invalid::Invalid { key: $key.into(), problem }.into());
        }
    }};
}
pub(crate) use require;

pub fn positive(key: &str, value: f64) -> Result<(), Invalid> {
    require!(value.is_finite() && value > 0.0, key, "= {value} must be positive and finite");
    Ok(())
}

pub fn not_negative(key: &str, value: f64) -> Result<(), Invalid> {
    require!(value.is_finite() && value >= 0.0, key, "= {value} must be finite and not negative");
    Ok(())
}
