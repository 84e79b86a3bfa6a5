//! Where settings come from, and what a project's own may do.

use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        flags_beat_variables_which_beat_the_project_which_beats_the_user,
        a_projects_settings_wait_for_trust_and_lose_it_when_they_change,
        a_broken_project_file_cannot_stop_an_undo,
        a_file_is_read_as_people_save_it,
        a_relative_mount_starts_from_where_it_was_written,
        a_mistake_names_the_file_and_the_nearest_key,
    ]
    .once()
}

const PROJECT: &str = ".sandbar/config.toml";

fn flags_beat_variables_which_beat_the_project_which_beats_the_user(world: &World) {
    let echo = |flags: &str| world.script(flags, "echo $FROM");
    world.write("../state/config.toml", "env = ['FROM=user']");
    echo("").run().ok().prints("user\n");
    world.write(PROJECT, "env = 'FROM=project'");
    world.run("config trust").ok();
    echo("").env("SANDBAR_ENV", "").run().ok().prints("project\n");
    world.write("../more.toml", "env = 'FROM=file'");
    echo("--config ../more.toml").run().ok().prints("file\n");
    echo("--config ../more.toml")
        .env("SANDBAR_ENV", "FROM=variable")
        .run()
        .ok()
        .prints("variable\n");
    echo("--env FROM=flag").env("SANDBAR_ENV", "FROM=variable").run().ok().prints("flag\n");
}

fn a_projects_settings_wait_for_trust_and_lose_it_when_they_change(world: &World) {
    world.write("../home/canary", "secret");
    let read_canary = format!("cat {}/canary", world.home.display());
    world.sh("mkdir .sandbar; echo 'no-confine = true' > .sandbar/config.toml").ok();
    world
        .sh(&read_canary)
        .fails()
        .says("not trusted")
        .says("no-confine")
        .says("sandbar config trust");

    world.run("config trust").ok().prints("no-confine = true\n");
    world.sh(&read_canary).ok().prints("secret").quietly();
    world.write(PROJECT, "no-confine = true\nnetwork = 'all'");
    world.sh(&read_canary).fails().says("not trusted");
}

fn a_broken_project_file_cannot_stop_an_undo(world: &World) {
    for damage in ["echo '[[[' >", "echo 'memory = true' >", "mkfifo"] {
        world.sh(&format!("mkdir -p .sandbar; touch made; {damage} {PROJECT}")).ok();
        world.run("undo").ok().says("ignoring the project's settings");
        assert!(!world.exists("made"));
    }
}

fn a_file_is_read_as_people_save_it(world: &World) {
    world.write("../state/config.toml", "\u{feff}\r\n# mine\r\nAllow_Host = ['example.com']\r\n\r\nidle-timeout = 90\r\nnetwork = 'ALL'");
    let shown = world.run("sandbox create --json").ok().json();
    assert_eq!(shown["allow_host"][0], "example.com");
    assert_eq!(shown["network"], "all");
}

fn a_relative_mount_starts_from_where_it_was_written(world: &World) {
    world.write("../library/file", "shared");
    world.write("src/main", "");
    let cat = format!("cat {}/library/file", world.top.display());
    world.script("--mount ../library", &cat).run().ok().prints("shared");
    world.write(PROJECT, "mount = '../library'");
    world.run("config trust").ok();
    world.script("", &cat).current_dir(world.project.join("src")).run().ok().prints("shared");
}

fn a_mistake_names_the_file_and_the_nearest_key(world: &World) {
    world.write("../state/config.toml", "memroy = '1G'");
    world
        .sh("true")
        .exits(2)
        .says("config.toml: there is no setting \"memroy\"")
        .says("the nearest is memory");
    world.write("../state/config.toml", "memory = 'lots'");
    world.sh("true").exits(2).says("config.toml: memory: invalid value 'lots'");
}
