//! Paths and arguments, which on Linux are bytes in any encoding.
//!
//! In JSON one is a string if it is UTF-8, and otherwise an array of its bytes.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    ops::Deref,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An [`OsString`] that survives JSON, and that is displayed with control characters escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OsText(#[serde(with = "self")] pub OsString);

impl OsText {
    /// The text as a path.
    pub fn as_path(&self) -> &Path {
        self.0.as_ref()
    }
}

impl<T: Into<OsString>> From<T> for OsText {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Deref for OsText {
    type Target = OsStr;

    fn deref(&self) -> &OsStr {
        &self.0
    }
}

impl fmt::Display for OsText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::text::one_line(self.as_bytes()))
    }
}

#[cfg(feature = "schema")]
impl utoipa::ToSchema for OsText {}

#[cfg(feature = "schema")]
impl utoipa::PartialSchema for OsText {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ArrayBuilder, OneOfBuilder};
        let forms = OneOfBuilder::new().item(String::schema());
        let forms = forms.item(ArrayBuilder::new().items(u8::schema()));
        forms.description(Some("A path: a string if it is UTF-8, and else its bytes.")).into()
    }
}

/// For `#[serde(with = "os_text")]` on a `PathBuf` or an `OsString`.
pub fn serialize<S: Serializer>(text: impl AsRef<OsStr>, to: S) -> Result<S::Ok, S::Error> {
    match text.as_ref().to_str() {
        Some(text) => to.serialize_str(text),
        None => to.collect_seq(text.as_ref().as_bytes()),
    }
}

/// For `#[serde(with = "os_text")]` on a `PathBuf` or an `OsString`.
pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(from: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or an array of bytes")]
    enum Form {
        Text(String),
        Bytes(Vec<u8>),
    }
    Ok(match Form::deserialize(from)? {
        Form::Text(text) => OsString::from(text).into(),
        Form::Bytes(bytes) => OsString::from_vec(bytes).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_json() {
        for (bytes, json) in [(&b"caf\xc3\xa9"[..], "\"café\""), (b"a\xff", "[97,255]")] {
            let text = OsText::from(OsStr::from_bytes(bytes));
            assert_eq!(serde_json::to_string(&text).unwrap(), json);
            assert_eq!(serde_json::from_str::<OsText>(json).unwrap(), text);
        }
    }
}
