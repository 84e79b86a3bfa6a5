//! The `job` tool: what the model has left running in the background.

use async_trait::async_trait;
use sandbar_core::{ActionId, CheckpointId, Control, Error, ErrorKind, Exit, Result, Step};
use serde::{Deserialize, Serialize};

use super::{
    Answer, Context, Tool, Toolbox,
    command::{Heard, Next},
};

/// The most jobs that are remembered. An older one runs on, as `sandbar job list` shows.
const MAX_JOBS: usize = 64;

/// A job, and how much of it the model has been told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Job {
    number: u32,
    action: ActionId,
    offset: u64,
    last_step: Option<CheckpointId>,
}

#[derive(Deserialize)]
pub(super) struct Visit {
    id: Option<u32>,
    action: Option<Purpose>,
    until: Option<String>,
    timeout: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    Read,
    Wait,
    Stop,
}

impl Toolbox {
    /// Numbers the call's command, of which this much has been told.
    pub(super) fn add_job(&self, context: &Context<'_>, offset: u64, told: &[Step]) -> u32 {
        let (action, last_step) = (context.action.clone(), told.last().map(|step| step.id.clone()));
        self.remember(|state| {
            state.jobs_started += 1;
            state.jobs.push(Job { number: state.jobs_started, action, offset, last_step });
            state.jobs.drain(..state.jobs.len().saturating_sub(MAX_JOBS));
            state.jobs_started
        })
    }

    pub(super) fn started_job(&self, context: &Context<'_>) -> Answer {
        let number = self.add_job(context, 0, &[]);
        Answer { job: Some(number), ..Answer::saying(format!("started as job {number}")) }
    }

    fn update_job(&self, job: Job, is_over: bool) {
        self.remember(|state| {
            if let Some(at) = state.jobs.iter().position(|known| known.number == job.number) {
                state.jobs.splice(at..=at, (!is_over).then_some(job));
            }
        });
    }

    async fn list_jobs(&self) -> Result<Answer> {
        let (processes, jobs) = (self.sandbox.processes().await?, self.state.lock().jobs.clone());
        let lines = jobs.iter().filter_map(|job| {
            let process = processes.iter().find(|process| process.id == job.action)?;
            let ending = process.ending.filter(|_| !process.running);
            let status = ending.map_or("running".to_owned(), |ending| ending.to_string());
            let command = process.label.lines().next().unwrap_or_default();
            Some(format!("job {}, {status}: {command:.200}", job.number))
        });
        let list = lines.collect::<Vec<_>>().join("\n");
        Ok(Answer::saying(if list.is_empty() { "there are no jobs" } else { &list }))
    }
}

#[async_trait]
impl Tool for Visit {
    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let Some(id) = self.id else {
            return match self.action {
                None | Some(Purpose::Read) => tools.list_jobs().await,
                Some(_) => Err(ErrorKind::Usage.error("give the job's `id`")),
            };
        };
        let job = tools.state.lock().jobs.iter().find(|job| job.number == id).cloned();
        let unknown = format!("there is no job {id}, or you have been told of its end");
        let mut job = job.ok_or_else(|| ErrorKind::NotFound.error(unknown))?;
        let mut heard = Heard::new(context.front);
        let exit = match self.hear(tools, context, &job, &mut heard).await {
            Err(Error { kind: ErrorKind::NotFound, .. }) => {
                tools.update_job(job, true);
                let gone = format!("job {id} is gone, as when the sandbox has been stopped");
                return Ok(Answer { is_error: true, ..Answer::saying(gone) });
            }
            exit => exit?,
        };
        job.offset += heard.length;
        let mut answer = heard.into_answer(tools).await;
        if let Some(Exit { ending, lingers, mut steps }) = exit {
            let told = steps.iter().position(|step| Some(&step.id) == job.last_step.as_ref());
            job.last_step = steps.last().map(|step| step.id.clone());
            answer.steps = steps.split_off(told.map_or(0, |at| at + 1));
            answer.ending = (!lingers).then_some(ending);
            answer.job = (!lingers && self.action != Some(Purpose::Stop)).then_some(id);
        }
        answer.advice.extend(answer.ending.is_none().then(|| format!("job {id} is still running")));
        tools.update_job(job, answer.ending.is_some());
        Ok(answer)
    }
}

impl Visit {
    /// Takes in the job's new output, for as long as the call wants to wait.
    async fn hear(
        &self,
        tools: &Toolbox,
        context: &Context<'_>,
        job: &Job,
        heard: &mut Heard<'_>,
    ) -> Result<Option<Exit>> {
        let sandbox = &tools.sandbox;
        let usual = if self.until.is_some() { Purpose::Wait } else { Purpose::Read };
        let purpose = self.action.unwrap_or(usual);
        if purpose == Purpose::Stop {
            sandbox.control(&job.action, Control::Terminate).await?;
        }
        let until = self.until.as_deref().filter(|_| purpose == Purpose::Wait);
        let mut output = sandbox.attach(&job.action, job.offset, purpose != Purpose::Read).await?;
        let listen = async {
            let (mut awaited, mut has_waited) = (until.map(Awaited::new), false);
            loop {
                match heard.next(&mut output).await? {
                    Next::Bytes(bytes) if awaited.as_mut().is_some_and(|it| it.comes(&bytes)) => {
                        return Ok(None);
                    }
                    Next::Bytes(_) => {}
                    // A command that left processes behind has its exit before they have gone.
                    Next::Exit(Exit { lingers: true, .. })
                        if purpose != Purpose::Read && until.is_none() && !has_waited =>
                    {
                        has_waited = true;
                        sandbox.wait(&job.action).await?;
                        output =
                            sandbox.attach(&job.action, job.offset + heard.length, true).await?;
                    }
                    Next::Exit(exit) => return Ok(Some(exit)),
                    Next::End => return Ok(None),
                }
            }
        };
        let listen = tokio::time::timeout(tools.timeout(self.timeout), listen);
        context.stop.run_until_cancelled(listen).await.and_then(Result::ok).unwrap_or(Ok(None))
    }
}

/// Text to look for in output that comes in pieces.
struct Awaited<'a> {
    text: &'a [u8],
    recent: Vec<u8>,
}

impl<'a> Awaited<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), recent: Vec::new() }
    }

    fn comes(&mut self, bytes: &[u8]) -> bool {
        self.recent.drain(..self.recent.len().saturating_sub(self.text.len()));
        self.recent.extend(bytes);
        memchr::memmem::find(&self.recent, self.text).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awaited_text_is_found_across_pieces() {
        let mut awaited = Awaited::new("ready");
        let came = ["not yet, re", "a", "dy now"].map(|piece| awaited.comes(piece.as_bytes()));
        assert_eq!(came, [false, false, true]);
    }
}
