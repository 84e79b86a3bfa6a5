//! Ids. Each is a checked string, so it is safe as a file name and in a URL.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const MAX_LENGTH: usize = 64;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $digits:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        #[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
        #[cfg_attr(feature = "schema", schema(pattern = "^[A-Za-z0-9_-]{1,64}$"))]
        pub struct $name(String);

        impl $name {
            /// What every id of this type that Sandbar makes starts with.
            pub const PREFIX: &str = $prefix;

            /// A new id.
            pub fn random() -> Self {
                let digits = std::iter::repeat_with(|| fastrand::digit(16)).take($digits);
                Self(Self::PREFIX.chars().chain(digits).collect())
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                check(&text).map(|()| Self(text))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(
    /// Names a sandbox.
    SandboxId, "sbx_", 12
);
id!(
    /// Names an action, and the process or job that it started.
    ActionId, "act_", 16
);
id!(
    /// Names an entry of a timeline, and the state after it.
    CheckpointId, "", 12
);
id!(
    /// Names a workspace, wherever its directory moves.
    WorkspaceId, "wks_", 16
);
id!(
    /// Names a conversation with the agent.
    SessionId, "ses_", 16
);
id!(
    /// Names all that one prompt, or one command line, did.
    TurnId, "trn_", 16
);

fn check(text: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if (1..=MAX_LENGTH).contains(&text.len()) && text.bytes().all(plain) {
        return Ok(());
    }
    Err(ErrorKind::Usage
        .error(format!("{text:?} is not an id: use 1 to {MAX_LENGTH} letters, digits, _ and -")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_cannot_be_a_path() {
        for text in ["", "..", "a/b", "a b", "a\0"] {
            assert!(text.parse::<SandboxId>().is_err(), "{text:?}");
        }
        let id = SandboxId::random();
        assert_eq!(id.as_str().parse(), Ok(id));
    }
}
