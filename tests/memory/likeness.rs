//! Commands of the kind that agents write, on this driver and with the real programs.

use sandbar::Command;

use super::{block_on, run, start, text};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        the_shell_is_like_bash,
        text_tools_are_like_the_real_ones,
        file_tools_are_like_the_real_ones
    ]
    .needing(&["awk", "bash", "diff", "gzip", "jq", "patch", "tar"])
}

/// Each command starts in a new copy of this.
const PROJECT: &str = r#"
    mkdir -p src/deep docs empty
    printf 'fn main() {\n    // TODO: greet\n    println!("hi");\n}\n' > src/main.rs
    printf 'pub fn add(a: u8) -> u8 {\n    a + 1 // todo\n}\n' > src/deep/lib.rs
    printf '# Title\n\nSome text, and café.\r\nlast line' > 'docs/read me.md'
    printf 'pear,3,b\napple,10,a\nfig,2,b\napple,7,c\n' > data.csv
    printf '{"name":"x","tags":["a","b"],"deps":{"z":"1.0","y":"2"},"n":[3,1.5,2]}\n' > p.json
    printf 'caf\351\nb\n' > latin1
    printf '#!/bin/sh\necho "ran $1"\n' > run.sh; chmod +x run.sh
    seq 20 > numbers; ln -s src/main.rs link; echo hidden > .hidden
"#;
/// What a command has left behind.
const STATE: &str = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; \
    find . -type f ! -name '*gz' ! -name '*.tar' -exec md5sum {} + | sort";

fn compare(world: &World, table: &str) {
    world.host(&format!("umask 022; mkdir files; cd files; {PROJECT}"));
    block_on(async {
        let sandboxes = [start(world, "local").await, start(world, "memory").await];
        let mut differences = String::new();
        for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let script = format!(
                "umask 022; export LC_ALL=C.UTF-8; chmod -R u+rwx /tmp/w 2>/dev/null; rm -rf /tmp/w\n\
                 cp -a files /tmp/w; cd /tmp/w\n({line}\n); echo \"[$?]\"; {STATE}"
            );
            let mut printed = Vec::new();
            for sandbox in &sandboxes {
                let finished = run(sandbox, Command::script(&script)).await;
                printed.push((finished.stdout, text(&finished.stderr)));
            }
            let [(real, _), (ours, said)] = &printed[..] else { unreachable!() };
            assert!(text(real).contains("]\n./"), "the real tools did not get through `{line}`");
            let lines = |bytes: &[u8]| -> Vec<String> {
                bytes.split(|&byte| byte == b'\n').map(|it| it.escape_ascii().to_string()).collect()
            };
            let (real, ours) = (lines(real), lines(ours));
            if let Some(at) = (0..real.len()).find(|&at| real.get(at) != ours.get(at)) {
                let near =
                    |lines: &[String]| lines.iter().skip(at).take(3).cloned().collect::<Vec<_>>();
                differences += &format!(
                    "{line}\n  real {:?}\n  ours {:?} {said:?}\n",
                    near(&real),
                    near(&ours)
                );
            }
        }
        for sandbox in sandboxes {
            sandbox.stop().await.unwrap();
        }
        assert!(differences.is_empty(), "\n{differences}");
    });
}

fn the_shell_is_like_bash(world: &World) {
    compare(world, include_str!("likeness/shell.txt"));
}

fn text_tools_are_like_the_real_ones(world: &World) {
    compare(world, include_str!("likeness/text.txt"));
}

fn file_tools_are_like_the_real_ones(world: &World) {
    compare(world, include_str!("likeness/files.txt"));
}
