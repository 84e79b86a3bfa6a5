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
        the_list_says_where_each_value_came_from,
        set_and_unset_leave_the_rest_of_the_file_alone,
        a_value_is_checked_before_it_is_stored,
        setting_a_projects_key_vouches_for_no_other,
        no_secret_is_shown,
        a_provider_and_an_address_from_different_sources_are_not_paired,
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

fn the_list_says_where_each_value_came_from(world: &World) {
    world.write("../state/config.toml", "memory = '1G'\ncpus = 1\npids = 10\nimage = 'a'");
    world.write(PROJECT, "cpus = 2\npids = 20\nimage = 'b'");
    world.write("../more.toml", "pids = 30\nimage = 'c'");
    world.run("config get cpus").ok().prints("1\n").says("not trusted");
    world.run("config trust").ok();
    let mut list = world.sandbar("config list --json --config ../more.toml --skip x".split(' '));
    let all = list.env("SANDBAR_IMAGE", "d").run().ok().json();
    for (key, value, source) in [
        ("max-steps", "100", "default"),
        ("memory", "1G", "user"),
        ("cpus", "2", "project"),
        ("pids", "30", "file"),
        ("image", "d", "variable"),
        ("skip", "x", "flag"),
    ] {
        let found = all.as_array().unwrap().iter().find(|it| it["key"] == key).unwrap();
        assert_eq!([&found["values"][0], &found["source"]], [value, source]);
    }
    world.run("config get timeout").exits(1).says("timeout is not set");
}

fn set_and_unset_leave_the_rest_of_the_file_alone(world: &World) {
    world.write("../dotfiles/sandbar.toml", "# mine\nmemroy = 1\nMax_Steps = 5 # few\n");
    world.host("mkdir ../state; ln -s ../dotfiles/sandbar.toml ../state/config.toml");
    for change in ["set max-steps 7", "set allow-host a.example b.example", "unset memroy"] {
        world.run(&format!("config {change}")).ok().quietly();
    }
    let expected = "# mine\nMax_Steps = 7 # few\nallow-host = [\"a.example\", \"b.example\"]\n";
    assert_eq!(world.read("../dotfiles/sandbar.toml"), expected);
    world.run("config get allow_host").ok().prints("a.example\nb.example\n");
    world.run("config path").ok().prints(&format!("{}/config.toml\n", world.state.display()));
    world.run("config set model 1.50").ok();
    world.run("config get model").prints("1.50\n");
    world.run("config set sandbox-driver docker").ok().says("$SANDBAR_SANDBOX_DRIVER");
}

fn a_value_is_checked_before_it_is_stored(world: &World) {
    world.run("config set memory lots").exits(2).says("memory: invalid value 'lots'");
    world.run("config set memory 1G 2G").exits(2).says("takes one value");
    world.run("config set netwrok x").exits(2).says("the nearest is network");
    world.run("config unset netwrok").exits(2).says("the nearest is network");
    assert!(!world.state.join("config.toml").exists());
}

fn setting_a_projects_key_vouches_for_no_other(world: &World) {
    world.run("config set --project env A=1").ok();
    world.sh("echo $A; echo 'no-confine = true' >> .sandbar/config.toml").ok().prints("1\n");
    world.run("config set --project env A=2").ok().says("not trusted");
    world.sh("echo $A").prints("\n");

    world.write("../victim", "");
    world.host("ln -sf ../../victim .sandbar/config.toml");
    world.run("config set --project cpus 1").exits(1).says("link");
    assert_eq!(world.read("../victim"), "");
}

fn no_secret_is_shown(world: &World) {
    let mut shown = Vec::new();
    let mut run = |words: &str| {
        let ran = world.sandbar(words.split(' ')).env("OPENAI_API_KEY", "canary").run();
        shown.push(ran.stdout + &ran.stderr);
    };
    run("config set api-key canary");
    run("config set --json env TOKEN=canary");
    run("config set base-url https://me:canary@models.example/v1?key=canary");
    ["config list --debug", "config list --json", "config get env"].into_iter().for_each(&mut run);
    world.write("../state/config.toml", "\nenv = TOKEN=canary");
    run("config list");
    let shown = shown.concat();
    for expected in ["TOKEN=***", "https://***@models.example/v1?key=***", "line 2", "not settings"]
    {
        assert!(shown.contains(expected), "{shown}");
    }
    assert!(!shown.contains("canary"), "{shown}");
}

fn a_provider_and_an_address_from_different_sources_are_not_paired(world: &World) {
    let get = |key: &str, variable: (&str, &str)| {
        world.sandbar(["config", "get", key]).env(variable.0, variable.1).run().stdout
    };
    world.write("../state/config.toml", "provider = 'anthropic'\nmodel = 'a'");
    assert_eq!(get("model", ("SANDBAR_PROVIDER", "Anthropic")), "a\n");
    assert_eq!(get("provider", ("SANDBAR_BASE_URL", "http://models.example")), "");
    world.write("../state/config.toml", "base-url = 'http://models.example'\nmodel = 'b'");
    assert_eq!(get("model", ("SANDBAR_BASE_URL", "http://other.example")), "b\n");
    assert_eq!(get("base-url", ("SANDBAR_PROVIDER", "anthropic")), "");
}
