//! Makes a file in a sandbox, and takes it back: `cargo run --example undo -- [DRIVER [URL]]`.

fn main() -> std::process::ExitCode {
    sandbar::main(async |sandbar| {
        let mut words = std::env::args().skip(1);
        let (driver, remote) = (words.next(), words.next());
        let spec = sandbar::SandboxSpec { driver, remote, ..Default::default() };
        let sandbox = sandbar.sandbox(".", spec).await?;
        let finished = sandbox.shell("echo hello | tee greeting").await?;
        print!("{}", String::from_utf8_lossy(&finished.stdout));
        println!("undid the change to {}", sandbox.undo().await?.files[0].path);
        sandbox.stop().await
    })
}
