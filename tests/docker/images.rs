//! `--image` and `--root`.

use std::fs;

use super::fixtures::{Image, assert_all_is_the_users, assert_nothing_left, docker};
use crate::harness::{Cases, Run, World, is_root};

pub fn cases() -> Cases {
    crate::cases![
        an_image_with_only_busybox_runs_commands_as_the_user,
        an_images_own_user_and_programs_give_way_but_its_variables_hold,
        root_installs_what_other_commands_can_only_use,
        what_root_writes_in_the_workspace_is_the_users_and_can_be_undone,
        a_stopped_sandbox_keeps_its_files_when_the_program_and_the_workspace_move,
    ]
    .and(
        crate::cases![the_host_image_has_no_root, a_name_that_is_no_image_is_refused].caller_only(),
    )
    .and(
        crate::cases![an_images_preloaded_library_stays_out_of_the_guest]
            .caller_only()
            .needing(&["cc"]),
    )
    .and(crate::cases![root_works_on_files_that_are_someone_elses].caller_only().when(is_root))
}

fn an_image_with_only_busybox_runs_commands_as_the_user(world: &World) {
    let image = Image::new(world, &[]);
    let script =
        "test ! -e /usr && echo new > file && whoami > /dev/null && id -u && ls /sys/class/net";
    world
        .script(&image.flag(), script)
        .run()
        .ok()
        .quietly()
        .prints(&format!("{}\nlo\n", world.user.0));
    world.script(&image.flag(), "cat /etc/hosts").run().ok().shows("127.0.0.1 localhost");
    assert_all_is_the_users(world);
    assert_nothing_left(world);
    world.run("undo").ok();
    assert!(world.snapshot().is_empty());
}

fn an_images_own_user_and_programs_give_way_but_its_variables_hold(world: &World) {
    let changes = [
        r#"ENTRYPOINT ["/bin/false"]"#,
        r#"CMD ["--never"]"#,
        "USER unknown",
        "WORKDIR /nowhere",
        "HEALTHCHECK --interval=10ms CMD touch /tmp/checked",
        "ENV FLAVOUR=plain SIZE=small PATH=/bin:/opt/bin",
    ];
    let image = Image::new(world, &changes);
    let id = world.create(&format!("{} --env SIZE=large", image.flag()));
    let expected =
        format!("plain large /bin:/opt/bin {} {}\n", world.user.0, world.project.display());
    world.sh_in(&id, "echo $FLAVOUR $SIZE $PATH $(id -u) $PWD").ok().prints(&expected);
    assert!(docker(&format!("inspect sandbar-{id}")).ok().json()[0]["State"]["Health"].is_null());
}

fn an_images_preloaded_library_stays_out_of_the_guest(world: &World) {
    world.write(
        "quit.c",
        "#include <unistd.h>\n__attribute__((constructor)) void quit(void) { _exit(3); }\n",
    );
    world.host("cc -shared -fPIC -o quit.so quit.c");
    let library = world.project.join("quit.so").display().to_string();
    let image = Image::new(world, &[&format!("ENV LD_PRELOAD={library}")]);
    let id = world.create(&image.flag());
    for _ in 0..2 {
        world.sh_in(&id, "printf %s $LD_PRELOAD").ok().prints(&library);
        world.run(&format!("sandbox stop {id}")).ok();
    }
}

fn root_installs_what_other_commands_can_only_use(world: &World) {
    let image = Image::new(world, &[]);
    let id = world.create(&image.flag());
    let install = "printf '#!/bin/sh\\necho tool\\n' > /bin/tool && chown 7:7 /bin/tool && chmod 755 /bin/tool
        cp /bin/busybox /id && chmod u+s /id && ! mknod /disk b 7 0 && ! mount -t tmpfs none /tmp && id -u";
    world.script(&format!("--sandbox-id {id} --root"), install).run().ok().prints("0\n");

    world.sh_in(&id, "tool; /id -u").ok().prints(&format!("tool\n{}\n", world.user.0));
    let rights = if world.user.0 == 0 { "000000000000000b" } else { "0000000000000000" };
    let status = world.sh_in(&id, "cat /proc/self/status").ok();
    status.shows(&format!("CapPrm:\t{rights}")).shows("NoNewPrivs:\t1");
    if world.user.0 != 0 {
        world.sh_in(&id, "rm -f /bin/tool").fails();
    }
}

fn what_root_writes_in_the_workspace_is_the_users_and_can_be_undone(world: &World) {
    let image = Image::new(world, &[]);
    let id = world.create(&image.flag());
    let script = "umask 077; mkdir -p built/deep /tmp/deep; touch built/deep/file /tmp/deep/file";
    world.script(&format!("--sandbox-id {id} --root"), script).run().ok();
    assert_all_is_the_users(world);
    world.run("undo").ok();
    assert!(world.snapshot().is_empty());

    let unfinished = format!("{script}; echo going; {}", world.long_sleep());
    let running = world.script(&format!("--sandbox-id {id} --root"), &unfinished).start();
    running.wait_for("going");
    world.run(&format!("sandbox stop {id}")).ok();
    assert_all_is_the_users(world);
    world.run(&format!("sandbox rm {id}")).ok();
    assert_nothing_left(world);
}

fn root_works_on_files_that_are_someone_elses(world: &World) {
    let image = Image::new(world, &[]);
    world.write("file", "old\n");
    world.host("chown -R 7:7 .");
    world.script(&image.flag(), "echo new >> file && touch other").run().ok();
    assert_eq!(world.read("file"), "old\nnew\n");
    world.host("stat -c %u file").prints("7\n");
}

fn the_host_image_has_no_root(world: &World) {
    world.script("--image host --root", "touch ran").run().fails().says("--image NAME");
    assert!(!world.exists("ran"));
    assert_nothing_left(world);
}

fn a_name_that_is_no_image_is_refused(world: &World) {
    for name in ["", "Not An Image", "../../info", "a?b#c", "\u{1b}[2J"] {
        let ran = world
            .sandbar(["exec", "--image", name, "--", "touch", "ran"])
            .run()
            .fails()
            .says("image");
        assert!(!ran.stderr.contains('\u{1b}') && !world.exists("ran"));
        assert_nothing_left(world);
    }
}

fn a_stopped_sandbox_keeps_its_files_when_the_program_and_the_workspace_move(world: &World) {
    let image = Image::new(world, &["VOLUME /data"]);
    let id = world.create(&image.flag());
    let install = "echo system > /installed; echo volume > /data/file";
    world.script(&format!("--sandbox-id {id} --root"), install).run().ok();
    world.sh_in(&id, "echo home > ~/note; echo workspace > file").ok();
    let (show, all) =
        ("cat /installed /data/file ~/note file", "system\nvolume\nhome\nworkspace\n");
    let stop = || world.run(&format!("sandbox stop {id}")).ok();
    stop();
    world.sh_in(&id, show).ok().quietly().prints(all);
    stop();

    let (program, project) = (world.top.join("moved-sandbar"), world.top.join("moved-project"));
    world.command("cp").arg(&world.binary).arg(&program).run().ok();
    fs::rename(&world.project, &project).unwrap();
    let mut moved = world.command(&program);
    moved.current_dir(&project).args(["exec", "--sandbox-id", &id, "--", "sh", "-c", show]);
    moved.run().ok().prints(all);
    fs::rename(&project, &world.project).unwrap();

    world.run(&format!("sandbox rm {id}")).ok();
    for kind in ["container ls --all", "image ls --all", "volume ls"] {
        docker(&format!("{kind} --quiet --filter label=sandbar.sandbox={id}")).ok().prints("");
    }
}
