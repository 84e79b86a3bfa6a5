//! The plan: all that a confined command can see, in the order in which it is put in place.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use sandbar_core::{OsText, os_text};
use serde::{Deserialize, Serialize};

use crate::Host;

/// Where a sandbox's programs come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Base {
    /// The root starts empty and read-only, and borrows the host's system and toolchains.
    Host,
    /// The root is an image, which brings its own.
    Image,
}

/// A sandbox's view of the world. `/proc`, `/sys` and `/dev` are the driver's to add.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// What the steps are laid over.
    pub base: Base,
    /// A directory comes before all that is in it. A step that lies in a mount finds its mount
    /// point there already.
    pub steps: Vec<Step>,
    /// The variables of every command. On an image they go on top of the image's own.
    pub env: Vec<(OsText, OsText)>,
    /// Who commands run as: the caller.
    pub user: User,
    /// The only capabilities that commands have. An ordinary user gets none.
    pub rights: Vec<Right>,
}

impl Plan {
    /// The name that a sandbox has for itself.
    pub const HOSTNAME: &str = "sandbar";

    /// Just enough of the host to run a program, for trying a driver out.
    pub fn bare(host: &Host) -> Self {
        Self { steps: crate::system::roots().collect(), ..Self::empty(Base::Host, host.user) }
    }

    pub(crate) fn empty(base: Base, user: User) -> Self {
        let of_root = [Right::Chown, Right::DacOverride, Right::Fowner];
        let rights = if user.uid == 0 { of_root.into() } else { Vec::new() };
        Self { base, steps: Vec::new(), env: Vec::new(), user, rights }
    }
}

/// One path in the sandbox, and what is there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The absolute path inside.
    #[serde(with = "os_text")]
    pub path: PathBuf,
    /// What is there.
    pub content: Content,
}

/// What a step puts in place. The source of a mount is a path of the host with no link in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// A mount of a directory or file that cannot be changed.
    ReadOnly(#[serde(with = "os_text")] PathBuf),
    /// A mount of a directory that can.
    Writable(#[serde(with = "os_text")] PathBuf),
    /// An overlay mount of one of the host's caches, whose changes the host never sees.
    Cache(Layer),
    /// A symbolic link with this target.
    Link(#[serde(with = "os_text")] PathBuf),
    /// A copy of a small file of the host.
    Copy(#[serde(with = "os_text")] PathBuf),
    /// A generated file.
    Text(String),
}

impl Content {
    /// For a mount, the host's directory or file that shows through it.
    pub fn source(&self) -> Option<&Path> {
        match self {
            Self::ReadOnly(source) | Self::Writable(source) => Some(source),
            Self::Cache(layer) => Some(&layer.lower),
            Self::Link(_) | Self::Copy(_) | Self::Text(_) => None,
        }
    }
}

/// The directories of an overlay, to be mounted with [`Layer::OPTIONS`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// The host's cache.
    #[serde(with = "os_text")]
    pub lower: PathBuf,
    /// Where changes go.
    #[serde(with = "os_text")]
    pub upper: PathBuf,
    /// The kernel's own scratch space.
    #[serde(with = "os_text")]
    pub work: PathBuf,
}

impl Layer {
    /// `userxattr` lets an ordinary user mount it. Without `volatile`, unmounting syncs the disk.
    /// With an index, it could not be mounted while its last mount is still being taken down.
    pub const OPTIONS: &str = "userxattr,volatile,index=off";
}

/// A user and a group, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The user.
    pub uid: u32,
    /// The group.
    pub gid: u32,
}

/// A capability over the files that a sandbox can see. Root needs these to work on a project
/// whose files belong to someone else, as those of an unpacked archive do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    /// To give a file its owner back, as `tar x` and `sed -i` do.
    Chown,
    /// To write to it.
    DacOverride,
    /// To set its mode and times.
    Fowner,
}

impl Right {
    /// The kernel's name for it, without `CAP_`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chown => "CHOWN",
            Self::DacOverride => "DAC_OVERRIDE",
            Self::Fowner => "FOWNER",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, from) = match &self.content {
            Content::ReadOnly(source) => ("read-only", source),
            Content::Writable(source) => ("writable", source),
            Content::Cache(layer) => ("cache", &layer.upper),
            Content::Link(target) => ("link", target),
            Content::Copy(source) => ("copy", source),
            Content::Text(_) => ("generated", &self.path),
        };
        write!(f, "{kind:9} {}", OsText::from(&self.path))?;
        if *from != self.path {
            write!(f, " = {}", OsText::from(from))?;
        }
        Ok(())
    }
}

/// A step a line. Variables are shown by name only, since `--env` may pass a secret.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        f.write_str("variables")?;
        self.env.iter().try_for_each(|(name, _)| write!(f, " {name}"))
    }
}
