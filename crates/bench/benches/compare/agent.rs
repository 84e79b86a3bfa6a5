//! An agent's own time, against a model that answers at once: to launch, and for each step.

use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{Json, Router, body::Bytes, http::StatusCode, response::IntoResponse, routing::post};
use serde_json::{Value, json};

use crate::{
    lab::Lab,
    measure::{Background, if_there, median, middle, run},
    screen::first_frame,
    table::{Goal, Row},
};

const STEPS: usize = 30;
/// Enough for a median around step 1,000.
const LONG: usize = 1010;
const TASK: &str = "Write the notes.";

/// A model on loopback that has a file written at each step, and notes when it is asked.
struct Model {
    url: String,
    /// When each request had arrived, and when its answer was ready.
    asked: mpsc::Receiver<(Instant, Instant)>,
    steps: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

pub fn launch_and_step(lab: &Lab) -> Result<Vec<Row>> {
    let model = Model::start()?;
    let chosen = ["--model=instant", "--base-url", &model.url];
    let frame = median(21, || first_frame(lab.sandbar(&lab.small).args(chosen)))?;
    let mut sandbar = lab.sandbar(&lab.small);
    sandbar.args(["run", "--max-steps=2000", TASK]).args(chosen);
    let long = model.steps(lab, &mut sandbar, LONG)?;
    let step = middle(model.steps(lab, &mut sandbar, STEPS)?);
    let launch = median(11, || model.launch(&mut sandbar, true))?;

    let mini = if_there(lab.peer("mini", &lab.small), |mut mini| {
        mini.args(["--yolo", "--exit-immediately", "--model=openai/instant", "--task", TASK]);
        mini.env("MSWEA_GLOBAL_CONFIG_DIR", lab.directory("mini")?).envs([
            ("MSWEA_CONFIGURED", "true"),
            ("MSWEA_COST_TRACKING", "ignore_errors"),
            ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
            ("OPENAI_API_BASE", &model.url),
            ("OPENAI_API_KEY", "none"),
        ]);
        model.steps(lab, model.enclose(&mut mini), STEPS).map(middle)
    })?;
    let codex = if_there(lab.peer("codex", &lab.small), |mut codex| {
        let provider =
            format!("model_providers.instant={{name='instant',base_url='{}'}}", model.url);
        codex.args(["--sandbox=workspace-write", "--model=instant", "-c", &provider]);
        codex.args(["-c", "model_provider=instant", "-c", "analytics.enabled=false"]);
        model.enclose(codex.env("CODEX_HOME", lab.directory("codex")?));
        let frame = median(7, || first_frame(&codex))?;
        codex.args(["exec", TASK]);
        Ok((frame, median(7, || model.launch(&mut codex, false))?))
    })?;
    let (codex_frame, codex) = codex.unzip();
    Ok(vec![
        Row::new("An agent's step that writes a file", Some(step)).beside(
            "mini-swe-agent",
            mini,
            Goal::Faster(4.0),
        ),
        Row::new("Its step 1,000", Some(middle(long[LONG - 21..].into()))).beside(
            "step 10",
            Some(middle(long[..21].into())),
            Goal::None,
        ),
        Row::new("The terminal interface's first frame", Some(frame)).beside(
            "Codex CLI",
            codex_frame,
            Goal::Faster(5.0),
        ),
        Row::new("An agent's launch, to its first request", Some(launch)).beside(
            "Codex CLI",
            codex,
            Goal::Faster(10.0),
        ),
    ])
}

impl Model {
    fn start() -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (note, asked) = mpsc::channel();
        let note_too = note.clone();
        let steps = Arc::new(AtomicUsize::new(STEPS));
        let wanted = steps.clone();
        let chat = async move |body: Bytes| {
            let arrived = Instant::now();
            let reply = reply(
                &serde_json::from_slice(&body).unwrap_or_default(),
                wanted.load(Ordering::Relaxed),
            );
            let _ = note.send((arrived, Instant::now()));
            reply
        };
        // Codex speaks only the Responses API, and only its launch is timed.
        let responses = async move || {
            let _ = note_too.send((Instant::now(), Instant::now()));
            StatusCode::BAD_REQUEST
        };
        let routes = Router::new()
            .route("/v1/chat/completions", post(chat))
            .route("/v1/responses", post(responses));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, asked, steps, _runtime: runtime })
    }

    /// Sends a peer's other requests here too, where they are refused at once.
    fn enclose<'a>(&self, peer: &'a mut Command) -> &'a mut Command {
        for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
            peer.env(name, self.url.trim_end_matches("/v1"));
        }
        peer.env("no_proxy", "127.0.0.1").env("NO_PROXY", "127.0.0.1")
    }

    fn launch(&self, agent: &mut Command, let_finish: bool) -> Result<Duration> {
        self.asked.try_iter().for_each(drop);
        let started = Instant::now();
        let mut agent = Background::start(agent)?;
        let (asked, _) = self.asked.recv_timeout(Duration::from_secs(60))?;
        if let_finish {
            ensure!(agent.0.wait()?.success(), "the agent failed");
        }
        Ok(asked - started)
    }

    /// The times from each answer until the next request has arrived.
    fn steps(&self, lab: &Lab, agent: &mut Command, steps: usize) -> Result<Vec<Duration>> {
        self.steps.store(steps, Ordering::Relaxed);
        self.asked.try_iter().for_each(drop);
        let notes = lab.small.join("notes");
        let _ = fs::remove_file(&notes);
        run(agent)?;
        let asked: Vec<_> = self.asked.try_iter().collect();
        let last = format!("step {}\n", steps - 1);
        ensure!(
            asked.len() == steps + 1 && fs::read_to_string(notes)? == last,
            "steps were left out"
        );
        Ok(asked.windows(2).map(|pair| pair[1].0 - pair[0].1).collect())
    }
}

/// Every agent is given the same shell command, by the name that it has for its shell tool.
fn reply(request: &Value, steps: usize) -> axum::response::Response {
    let messages = request["messages"].as_array().into_iter().flatten();
    let step = messages.filter(|message| message["role"] == "tool").count();
    let is_mini = request["tools"][0]["function"]["name"] == "bash";
    let command = match step < steps {
        true => Some(format!("echo step {step} > notes")),
        false => is_mini.then(|| "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT".to_owned()),
    };
    let (message, finish) = match command {
        Some(command) => {
            let name = if is_mini { "bash" } else { "shell" };
            let function =
                json!({"name": name, "arguments": json!({"command": command}).to_string()});
            let call = json!({"index": 0, "id": format!("call_{step}"), "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"role": "assistant", "content": "Done."}), "stop"),
    };
    let body = |object: &str, key: &str| {
        let choice = json!({"index": 0, key: message, "finish_reason": finish});
        let usage = json!({"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2});
        json!({"id": "reply", "object": object, "created": 0, "model": "instant", "choices": [choice], "usage": usage})
    };
    if request["stream"] == true {
        let events =
            format!("data: {}\n\ndata: [DONE]\n\n", body("chat.completion.chunk", "delta"));
        return ([("content-type", "text/event-stream")], events).into_response();
    }
    Json(body("chat.completion", "message")).into_response()
}
