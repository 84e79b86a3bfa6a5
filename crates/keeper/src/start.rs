//! Puts a sandbox's parts together: its timeline, its driver's instance, and its network.

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use sandbar_core::{Action, Instance, Notice, Reporter, Result};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Claim, Record, Site,
    bracket::Parts,
    egress::{self, Egress},
    following::Commands,
    grants::Grants,
    mounted::Mounted,
    recording::Recording,
};

/// How long the first action waits open for its sandbox. All that changes meanwhile is put down to it.
const EARLY_WAIT: Duration = Duration::from_millis(50);

pub struct Start<'a> {
    pub site: &'a Site,
    pub claim: &'a Claim,
    pub first: Option<&'a Action>,
    pub reporter: &'a Reporter,
    pub closing: &'a CancellationToken,
}

impl Start<'_> {
    pub async fn assemble(&self, record: &mut Record) -> Result<Parts> {
        let (commands, workspace) =
            (Arc::new(Commands::default()), Mounted::at(&record.workspace.root));
        let (instance, recording) = if record.spec.checkpoints {
            let (instance, recording) = self.launch_and_capture(record, &commands).await?;
            (instance, Some(recording))
        } else {
            // With no history the git guard has nothing to revert to. This is the next best thing.
            let guarded =
                ["config", "hooks"].map(|name| record.workspace.common_git_dir().join(name));
            (self.launch(record, guarded.into()).await?, None)
        };
        let egress = match self.connect(record, instance.as_ref(), &commands).await {
            Ok(egress) => egress,
            Err(error) => return instance.stop().await.and(Err(error)),
        };
        let (id, guest) = (record.id.clone(), instance.sandbox());
        Ok(Parts {
            id,
            workspace,
            instance,
            guest,
            recording,
            egress,
            commands,
            actions: TaskTracker::new(),
        })
    }

    async fn launch(
        &self,
        record: &mut Record,
        read_only: Vec<PathBuf>,
    ) -> Result<Box<dyn Instance>> {
        self.site.launch(record, self.claim, read_only, self.reporter).await
    }

    async fn launch_and_capture(
        &self,
        record: &mut Record,
        commands: &Arc<Commands>,
    ) -> Result<(Box<dyn Instance>, Arc<Recording>)> {
        // While a command runs, a note goes to whoever reads its output.
        let (commands, reporter) = (commands.clone(), self.reporter.clone());
        let reporter = Reporter::new(move |notice| match &notice {
            Notice::Note(note) if commands.note(note) => {}
            _ => reporter.report(notice),
        });
        let (as_it_is, launched) = (record.clone(), CancellationToken::new());
        let capture = Recording::start(&self.site.home, &as_it_is, self.first, reporter);
        // A kept container with other mounts would have to be made anew, so it takes no chances.
        if record.upkeep.kept {
            let (recording, uncaptured) = capture.await?;
            recording.close_early();
            return Ok((self.launch(record, uncaptured).await?, recording));
        }

        // Both at once, on the guess that the capture will find nothing too large for it.
        let capture = async {
            let (recording, uncaptured) = capture.await?;
            if !uncaptured.is_empty() || timeout(EARLY_WAIT, launched.cancelled()).await.is_err() {
                recording.close_early();
            }
            Result::<_>::Ok((recording, uncaptured))
        };
        let launch = async {
            let _done = launched.drop_guard_ref();
            self.launch(record, Vec::new()).await
        };
        match tokio::join!(biased; capture, launch) {
            (Ok((recording, uncaptured)), instance) if uncaptured.is_empty() => {
                Ok((instance?, recording))
            }
            (captured, instance) => {
                instance?.stop().await?;
                let (recording, uncaptured) = captured?;
                Ok((self.launch(record, uncaptured).await?, recording))
            }
        }
    }

    /// Opens the network, and puts the start on record.
    async fn connect(
        &self,
        record: &mut Record,
        instance: &dyn Instance,
        commands: &Arc<Commands>,
    ) -> Result<Option<Arc<Egress>>> {
        let guest = instance.sandbox();
        for ports in &record.spec.network.publish {
            let local = egress::publish(guest.clone(), *ports, self.closing).await?;
            self.reporter.note(format!("port {} is at 127.0.0.1:{local}", ports.inside));
        }
        let mut egress = None;
        if record.spec.is_confined() {
            let granted = Grants::new(&self.site.home, &record.workspace.id).hosts()?;
            egress =
                Some(Egress::start(&guest, &record.spec, granted, commands, self.closing).await?);
        }
        record.provider_id = instance.provider_id();
        record.last_used = Some(Timestamp::now());
        self.claim.save(record).map(|()| egress)
    }
}
