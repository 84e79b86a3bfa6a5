//! Gives the agent something to do, and attends to it until it is done.

use futures::{StreamExt, stream::FuturesUnordered};
use sandbar_agent::{Event, Request, Rewound};
use sandbar_core::{ErrorKind, Result};

use super::{Chat, interrupted};
use crate::front::Update;

impl Chat<'_> {
    /// A message that cannot be sent goes back to the editor.
    pub(super) async fn prompt(&self, text: String) -> Result<()> {
        let send = async {
            if self.status.borrow().model.is_empty() {
                self.set_up_model().await?;
            }
            self.held.replace(Some(text.clone()));
            self.show_queue();
            let started = self.live().await;
            self.held.take();
            self.show_queue();
            started?;
            self.request(Request::Prompt { text: text.clone() }).await
        };
        send.await.map(drop).inspect_err(|_| self.hand_back(Some(text.clone())))
    }

    /// Returns what a rewind did, if it was one.
    pub(super) async fn request(&self, request: Request) -> Result<Option<Box<Rewound>>> {
        let live = self.live().await?;
        let stop = self.stop.borrow().clone();
        if stop.is_cancelled() {
            return Err(interrupted());
        }
        let attend = async {
            let (mut news, mut questions) = (live.news.lock().await, FuturesUnordered::new());
            let (mut result, mut is_stopped) = (Ok(None), false);
            drop(live.requests.send(request));
            loop {
                let event = tokio::select! {
                    biased;
                    () = stop.cancelled(), if !is_stopped => {
                        is_stopped = true;
                        questions.clear();
                        self.front.show(Update::Doing(Some(self.language().pick("Stopping", "正在停止").into())));
                        drop(live.requests.send(Request::Interrupt));
                        continue;
                    }
                    Some(answered) = questions.next() => {
                        self.report(answered);
                        continue;
                    }
                    event = news.recv() => event.ok_or_else(|| ErrorKind::Io.error("the agent has ended"))?,
                };
                self.change_status(|status| status.follow(&event));
                match event {
                    Event::Idle => return result,
                    Event::Approval { .. } | Event::Question { .. } | Event::HostWanted { .. }
                        if !is_stopped =>
                    {
                        questions.push(self.consult(&live, event));
                    }
                    Event::ToolResult { steps, .. } => {
                        questions.clear();
                        if !steps.is_empty() {
                            self.stepped.notify_one();
                        }
                    }
                    Event::Result(outcome) if outcome.error.is_some() => self.hand_back(None),
                    Event::Rewound(rewound) => result = Ok(Some(rewound)),
                    Event::Error { error } => result = Err(error),
                    _ => {}
                }
            }
        };
        self.during(self.language().pick("Working", "处理中"), attend).await
    }
}
