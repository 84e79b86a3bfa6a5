//! What goes along to a sandbox on another machine: variables and settings that hold for any image.

use std::path::{Path, PathBuf};

use sandbar_core::{Launch, OsText, Result};

use crate::{Base, Content, Host, draft::Draft, settings, system, variables};

/// The caller's variables and settings, by the same lists as for an image on this machine.
#[derive(Default)]
pub struct Luggage {
    /// The variables. `HOME` is not among them.
    pub env: Vec<(OsText, OsText)>,
    /// The settings files, by paths that start with `~`.
    pub files: Vec<(PathBuf, String)>,
    /// The files in `/etc` that lead look-ups of names to the keeper.
    pub system: Vec<(PathBuf, String)>,
}

impl Luggage {
    /// Packs for a sandbox. One that was made elsewhere gets only the variables that the user chose.
    pub fn pack(launch: &Launch, host: &Host) -> Result<Self> {
        let mut luggage = Self::default();
        if launch.spec.provider_id.is_none() {
            let mut draft = Draft::new(launch, host, Base::Image)?;
            host.var("LANG").inspect(|value| draft.set("LANG", value));
            system::add_resolver(&mut draft);
            settings::add(&mut draft);
            variables::add(&mut draft);
            let home = draft.home.clone();
            let (mut env, steps) = draft.into_parts();
            env.retain(|name, _| name != "HOME");
            luggage.env.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
            for (path, content) in steps {
                let Content::Text(text) = content else { continue };
                match path.strip_prefix(&home) {
                    Ok(rest) => luggage.files.push((Path::new("~").join(rest), text)),
                    Err(_) => luggage.system.push((path, text)),
                }
            }
        }
        luggage.env.retain(|(name, _)| launch.spec.env.iter().all(|(chosen, _)| chosen != name));
        let chosen = variables::chosen(&launch.spec, host);
        luggage.env.extend(chosen.map(|(name, value)| (name.into(), value.into())));
        Ok(luggage)
    }
}
