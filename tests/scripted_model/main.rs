//! Serves a script by hand: `cargo run --example scripted-model -- SCRIPT [PORT]`.

#[allow(dead_code, reason = "only the tests ask what it has heard")]
#[path = "mod.rs"]
mod scripted_model;

use std::error::Error;

use scripted_model::{KEY, ScriptedModel};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: scripted-model SCRIPT [PORT]")?;
    let port = arguments.next().map_or(Ok(0), |port| port.parse())?;
    let script = std::fs::read_to_string(path)?;
    let lines: Vec<_> =
        serde_json::Deserializer::from_str(&script).into_iter().collect::<Result<_, _>>()?;
    if lines.is_empty() {
        return Err("the script has no replies".into());
    }
    let server = ScriptedModel::start(port, lines)?;
    println!("{}", server.url);
    eprintln!("The key is {KEY}. Stop with Ctrl-C.");
    loop {
        std::thread::park();
    }
}
