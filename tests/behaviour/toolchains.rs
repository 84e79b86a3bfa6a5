//! The host's toolchains, caches and settings work in a sandbox with no flags, and without tokens.

use std::{path::PathBuf, process::Command};

use crate::{
    cases,
    harness::{Cases, Run, World, which},
};

pub fn cases() -> Cases {
    cases![
        git_has_the_identity_that_it_has_outside,
        a_linked_worktree_works_and_spares_its_siblings,
        settings_arrive_without_their_tokens,
        settings_changed_inside_last_until_the_hosts_change,
        a_cache_is_kept_for_the_workspace_and_never_written_on_the_host,
    ]
    .and(cases![make_builds_a_c_program].needing(&["make", "cc"]))
    .and(
        cases![python_has_processes_terminals_and_loopback, a_tool_in_its_own_virtualenv_runs]
            .needing(&["python3"]),
    )
    .and(cases![uv_and_pip_install_into_a_virtualenv].needing(&["python3", "uv"]))
    .and(cases![npm_installs_from_the_hosts_cache].needing(&["npm"]))
    .and(cases![go_builds_from_the_hosts_cache].needing(&["go"]))
    .and(cases![java_runs_a_program].needing(&["javac"]))
    .and(cases![cargo_builds_from_the_hosts_cache].needing(&["rustup"]).caller_only())
    .and(cases![pyenv_picks_the_version_that_it_picks_outside].needing(&["pyenv"]).caller_only())
}

/// Runs a script on the host and then in a sandbox, where it must print the same.
#[track_caller]
fn same_inside(world: &World, env: &[(&str, String)], script: &str) -> String {
    let env = || env.iter().map(|(name, value)| (name, value));
    let outside = world.command("sh").args(["-ec", script]).envs(env()).run().ok().stdout;
    world.script("", &format!("set -e; {script}")).envs(env()).run().ok().prints(&outside);
    outside
}

/// The system's `PATH`, after these directories.
fn path_with(directories: &[PathBuf]) -> (&'static str, String) {
    let first: String = directories.iter().map(|path| format!("{}:", path.display())).collect();
    ("PATH", first + "/usr/local/bin:/usr/bin:/bin")
}

/// The directory of a program on the test runner's own `PATH`.
fn place_of(program: &str) -> PathBuf {
    which(program).unwrap().parent().unwrap().into()
}

fn git_has_the_identity_that_it_has_outside(world: &World) {
    let settings = format!(
        "\u{feff}[user]\r\nname = \"Zoë \\\"Z\\\"\"\r\nemail = home@example.com\r\n\
         [commit]\r\ngpgSign = true\r\n[core]\r\nexcludesFile = ~/ignored\r\n\
         [includeIf \"gitdir:{}/\"]\r\npath = work\r\n[includeIf \"gitdir:/elsewhere/\"]\r\npath = other\r\n",
        world.project.display()
    );
    world.write(world.home.join(".gitconfig"), settings);
    world.write(world.home.join("work"), "[user]\nemail = work@example.com\n");
    world.write(world.home.join("other"), "[user]\nemail = other@example.com\n");
    world.write(world.home.join("ignored"), "*.swp\n");
    world.host("git init -qb main; touch file file.swp");
    let script = "git config user.name; git config user.email; git status --short";
    assert_eq!(same_inside(world, &[], script), "Zoë \"Z\"\nwork@example.com\n?? file\n");

    let script = "git add . && git commit -qm one && git init -q --bare /tmp/remote &&
                  git remote add origin /tmp/remote && git push -qu origin main";
    world.sh(script).ok();
    world
        .host("git log --format=%ae; git config branch.main.remote")
        .prints("work@example.com\norigin\n");
}

fn a_linked_worktree_works_and_spares_its_siblings(world: &World) {
    world.host(
        "git init -q ../main; cd ../main; git commit -qm one --allow-empty
         git worktree add -q ../project; git worktree add -q ../sibling",
    );
    let script = "set -e; touch file; git add file; git commit -qm two; git init -q --bare /tmp/remote
                  git remote add origin /tmp/remote; git push -qu origin project; git worktree prune";
    world.sh(script).ok();
    world.script("", "git worktree prune").current_dir(world.top.join("main")).run().ok();
    world.host("git log --format=%s; git -C ../sibling log --format=%s").prints("two\none\none\n");
}

fn settings_arrive_without_their_tokens(world: &World) {
    let url = "https://me:canary@mirror.test/index";
    let maven = format!(
        "<settings><!-- canary --><servers><server><password>canary</password></server></servers>\
         <mirrors><mirror><url>{url}</url></mirror></mirrors></settings>"
    );
    let files = [
        (
            ".cargo/config.toml",
            format!("[registries.a]\nindex = '{url}'\ntoken = 'canary'\n[env]\nA = 'canary'"),
        ),
        (".npmrc", format!("registry={url} ; canary\r\n//mirror.test/:_authToken=canary\r\n")),
        (
            ".pip/pip.conf",
            format!("[global]\nextra_index_url =\n  {url}\n  {url}?key=canary\nproxy = canary"),
        ),
        (".config/uv/uv.toml", format!("[[index]]\nurl = '{url}'\npassword = 'canary'")),
        (".config/go/env", format!("GOPROXY={url},direct\nGOAUTH=canary\n")),
        (".m2/settings.xml", maven),
    ];
    files.iter().for_each(|(path, text)| world.write(world.home.join(path), text));
    world.write(world.home.join(".nvm/versions/node/v22/etc/npmrc"), "_authToken=canary");
    world.write(world.home.join(".pyenv/versions/3.13/pip.conf"), url);
    world.host(&format!(
        "git config --global url.{url}.insteadOf x; git config --global http.extraHeader canary
         git config --global alias.up '!curl -H canary'"
    ));

    let paths = files.map(|(path, _)| path).join(" ");
    let script = format!(
        "grep -Rs canary ~; echo $PIP_INDEX_URL; cd; grep -L https://mirror.test/index {paths}"
    );
    world
        .script("", &script)
        .env("PIP_INDEX_URL", url)
        .run()
        .prints("https://mirror.test/index\n")
        .quietly();
}

fn settings_changed_inside_last_until_the_hosts_change(world: &World) {
    let sandbox = world.create("");
    let name_after_a_stop = || {
        world.run(&format!("sandbox stop {sandbox}")).ok();
        world.sh_in(&sandbox, "git config user.name").line()
    };
    world.sh_in(&sandbox, "git config --global user.name Inside").ok();
    assert_eq!(name_after_a_stop(), "Inside");
    world.host("git config user.name").prints("Test\n");
    world.host("git config --global user.name Outside");
    assert_eq!(name_after_a_stop(), "Outside");
}

fn a_cache_is_kept_for_the_workspace_and_never_written_on_the_host(world: &World) {
    world.host(
        "mkdir -p ../moved/pip ../other; cd ../moved/pip; echo 1 > changed; echo 2 > removed",
    );
    let inside = |directory: &str, script: &str| {
        let mut command = world.script("", &format!("cd ~/.cache/pip; {script}"));
        command
            .env("XDG_CACHE_HOME", world.top.join("moved"))
            .current_dir(world.top.join(directory))
            .run()
    };
    inside("project", "echo 3 >> changed; rm removed; echo 4 > new").ok();
    inside("project", "cat *").prints("1\n3\n4\n");
    inside("other", "cat *").prints("1\n2\n");
    world.host("cat ../moved/pip/*").prints("1\n2\n");
}

fn make_builds_a_c_program(world: &World) {
    world.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n");
    same_inside(world, &[], "cc --version; make -sB hello; ./hello");
}

fn python_has_processes_terminals_and_loopback(world: &World) {
    let program = "\
import getpass, multiprocessing, os, socket
getpass.getuser()
print(multiprocessing.Pool(2).map(abs, [-1, -2]), os.isatty(os.openpty()[1]))
server = socket.create_server(('localhost', 0))
socket.create_connection(server.getsockname()).send(b'hi')
print(server.accept()[0].recv(2))
";
    world.write("check.py", program);
    world.sh("python3 check.py").ok().prints("[1, 2] True\nb'hi'\n");
}

fn a_tool_in_its_own_virtualenv_runs(world: &World) {
    // As pipx and `uv tool` lay it out: a link to a script, whose first line names the virtualenv.
    world.host(
        "cd; venv=~/.local/share/pipx/venvs/tool; python3 -m venv --without-pip $venv
         echo 'print(42)' > $(echo $venv/lib/*/site-packages)/answer.py
         printf '#!%s\\nimport answer\\n' $venv/bin/python > $venv/bin/tool; chmod +x $venv/bin/tool
         mkdir .local/bin; ln -s $venv/bin/tool .local/bin",
    );
    let path = [path_with(&[world.home.join(".local/bin")])];
    assert_eq!(same_inside(world, &path, "tool"), "42\n");
    world.script("", "cp /bin/true ~/.local/bin/mine && mine").envs(path).run().ok();
    assert!(!world.exists(world.home.join(".local/bin/mine")));
}

fn uv_and_pip_install_into_a_virtualenv(world: &World) {
    world.write("wheel/answer.py", "print(42)\n");
    world.write(
        "wheel/answer-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: answer\nVersion: 1\n",
    );
    world.write(
        "wheel/answer-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    world.write("wheel/answer-1.dist-info/RECORD", "");
    world.host(&format!(
        "mkdir -p ../wheels ~/.cache/uv ~/bin; cp {} ~/bin; cd wheel
         python3 -m zipfile -c ../../wheels/answer-1-py3-none-any.whl *",
        which("uv").unwrap().display()
    ));
    let script = "set -e; uv venv -q; uv pip install -q --no-index answer; .venv/bin/python -m answer
                  python3 -m pip --python .venv/bin/python install -q --no-index --force-reinstall answer";
    let wheels = ["UV_FIND_LINKS", "PIP_FIND_LINKS"].map(|name| (name, world.top.join("wheels")));
    let path = [path_with(&[world.home.join("bin")])];
    world.script("", script).envs(wheels).envs(path).run().ok().prints("42\n");
    world.host(".venv/bin/python -m answer; ls -A ~/.cache/uv").prints("42\n");
}

fn npm_installs_from_the_hosts_cache(world: &World) {
    world.write(
        "../package/package.json",
        r#"{"name": "answer", "version": "1.0.0", "bin": "cli.js"}"#,
    );
    world.write("../package/cli.js", "#!/usr/bin/env node\nconsole.log(42)\n");
    world.write("package.json", "{}");
    // The lock file then names a registry that does not exist, so only the cache has the package.
    let prepare = "tar czf answer.tgz -C .. package; npm install --offline ./answer.tgz; rm -r node_modules
                   sed -i 's|\"resolved\": \"file:|\"resolved\": \"https://registry.test/|; s|file:answer.tgz|1.0.0|' package*.json
                   mv answer.tgz packed.tgz";
    let path = [path_with(&[place_of("npm")])];
    world.command("sh").args(["-ec", prepare]).envs(path.clone()).run().ok();
    let script = "set -e; npm ci --offline --silent; node_modules/.bin/answer
                  npm install --offline --silent --global ./packed.tgz; answer";
    world.script("", script).envs(path).run().ok().prints("42\n42\n");
}

fn go_builds_from_the_hosts_cache(world: &World) {
    // Two modules, each behind a proxy that is a directory: one outside the project, one inside.
    for (name, proxy) in [("old", "../proxy"), ("new", "proxy")] {
        world.write(format!("../{name}/go.mod"), format!("module a.test/{name}\n"));
        world
            .write(format!("../{name}/n.go"), format!("package {name}\nconst Name = \"{name}\"\n"));
        world.host(&format!(
            "to=$PWD/{proxy}/a.test/{name}/@v; mkdir -p $to; cd ../{name}; git init -q; git add .
             git archive --prefix=a.test/{name}@v1.0.0/ -o $to/v1.0.0.zip $(git write-tree)
             cp go.mod $to/v1.0.0.mod; echo '{{\"Version\": \"v1.0.0\"}}' > $to/v1.0.0.info"
        ));
    }
    world.write("go.mod", "module app\ngo 1.19\n");
    world.write("main.go", "package main\nimport (\"a.test/old\"; n \"a.test/new\")\nfunc main() { println(old.Name, n.Name) }\n");
    let env = [path_with(&[place_of("go")]), ("GOSUMDB", "off".into())];
    let get = |proxy: &str, name: &str| {
        format!("GOPROXY=file://$(realpath {proxy}) go get a.test/{name}@v1.0.0")
    };
    world.command("sh").args(["-ec", &get("../proxy", "old")]).envs(env.clone()).run().ok();
    world.script("", &get("proxy", "new")).envs(env.clone()).run().ok();
    world.script("", "GOPROXY=off go run .").envs(env).run().ok().says("old new");
    world.host("ls ~/go/pkg/mod/a.test").prints("old@v1.0.0\n");
}

fn java_runs_a_program(world: &World) {
    let program = r#"class Main { public static void main(String[] a) throws Exception {
        java.net.InetAddress.getLocalHost();
        System.out.println(Runtime.version() + javax.net.ssl.SSLContext.getDefault().getProtocol());
    } }"#;
    world.write("Main.java", program);
    let version = world.command(which("java").unwrap()).arg("--version").run().ok().stdout;
    let mut command = world.script("", "java --version && java Main.java");
    command.envs([path_with(&[place_of("javac")])]).run().ok().shows(&version).shows("Default");
}

fn cargo_builds_from_the_hosts_cache(world: &World) {
    let package =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let answer = world.top.join("answer");
    world.write(answer.join("Cargo.toml"), package("answer"));
    world.write(answer.join("src/lib.rs"), "pub const IT: u8 = 42;");
    world.host("cd ../answer; git init -q; git add .; git commit -qm one");
    let dependency = format!("[dependencies]\nanswer.git = 'file://{}'", answer.display());
    world.write("Cargo.toml", package("app") + &dependency);
    world.write("src/main.rs", "fn main() { println!(\"{}\", answer::IT) }");
    world.write("../cargo/credentials.toml", "[registry]\ntoken = 'canary'");

    let rustup = Command::new("rustup").args(["show", "home"]).run().ok().line();
    let cargo_home = world.top.join("cargo").display().to_string();
    let env =
        [path_with(&[place_of("rustup")]), ("RUSTUP_HOME", rustup), ("CARGO_HOME", cargo_home)];
    same_inside(world, &env, "rustc --version; cargo run -q");
    // What was built outside is fresh inside.
    let script = "grep -rs canary $CARGO_HOME; cargo build -v 2>&1 | grep -c Fresh; touch src/main.rs; cargo run -q";
    world.script("", script).envs(env).run().ok().prints("2\n42\n");
}

fn pyenv_picks_the_version_that_it_picks_outside(world: &World) {
    let root = PathBuf::from(Command::new("pyenv").arg("root").run().ok().line());
    let versions = Command::new("pyenv").args(["versions", "--bare"]).run().ok().stdout;
    let version = versions.lines().last().unwrap_or("system");
    world.write("../.python-version", version);
    let env = [
        path_with(&[root.join("shims"), place_of("pyenv")]),
        ("PYENV_ROOT", root.display().to_string()),
    ];
    same_inside(
        world,
        &env,
        "pyenv version-name; python3 -c 'import ssl, sys; print(sys.executable)'",
    );
}
