//! `/model`, `/mode`, `/language` and `/config`.

use sandbar_agent::{Mode, Request};
use sandbar_core::{ErrorKind, Result};
use sandbar_model::ModelSpec;

use super::{Chat, usage};
use crate::{
    Language, Setting,
    front::{Question, Status, Update},
    language::say,
    text::{self, ACCENT, DIM, PLAIN, Row, span},
};

impl Chat<'_> {
    /// Shows what a new session would get.
    pub(super) fn show_plan(&self) {
        let (mode, place) = self.backend.plan();
        self.change_status(|status| {
            let (language, model) = (status.language, std::mem::take(&mut status.model));
            *status = Status { language, model, mode, place, ..Status::default() };
        });
    }

    pub(super) async fn switch_model(&self, id: &str) -> Result<()> {
        let language = self.language();
        let spec = self.backend.model_spec()?;
        let spec = spec.ok_or_else(|| {
            usage(language.pick("the replies come from --replay", "回复来自 --replay"))
        })?;
        if !self.backend.providers().is_set_up(&spec) {
            return self.wizard(&spec).await;
        }
        let current = self.status.borrow().model.clone();
        let id = if id.is_empty() {
            self.pick_model(&spec, Some(&current), true).await?
        } else {
            Some(id.into())
        };
        let Some(id) = id else { return self.wizard(&spec).await };
        self.use_model(&spec.switched(None, Some(&id))).await?;
        let keep = span(
            say!(language, " · /config model {id} keeps it", " · /config model {id} 可设为默认"),
            DIM,
        );
        self.tell([text::done(say!(language, "The model is {id}", "模型已换成 {id}")).and(keep)]);
        Ok(())
    }

    pub(super) async fn use_model(&self, spec: &ModelSpec) -> Result<()> {
        let model = self.backend.providers().open(spec)?;
        let name = model.name().to_owned();
        if self.opened().is_some() {
            self.request(Request::Model(model.into())).await?;
        }
        self.backend.choose_model(spec);
        self.change_status(|status| status.model = name);
        Ok(())
    }

    pub(super) async fn switch_mode(&self, name: &str) -> Result<()> {
        let (language, current) = (self.language(), self.status.borrow().mode);
        let preset = Mode::ALL.iter().position(|mode| *mode == current).unwrap_or(0);
        let mode = match name {
            "next" => Mode::ALL[(preset + 1) % Mode::ALL.len()],
            "" => {
                let choices =
                    Mode::ALL.map(|mode| (mode.to_string(), purpose(mode, language).into())).into();
                let title = language.pick("Mode", "模式").into();
                Mode::ALL[self
                    .choose(Question { title, choices, preset, ..Question::default() })
                    .await?]
            }
            "architect" => Mode::Plan,
            name => Mode::ALL
                .into_iter()
                .find(|mode| mode.name().eq_ignore_ascii_case(name))
                .ok_or_else(|| {
                    usage(language.pick(
                        "the modes are code, ask, plan and debug",
                        "模式有 code、ask、plan 和 debug",
                    ))
                })?,
        };
        if self.opened().is_some() {
            self.request(Request::Mode { mode }).await?;
        }
        self.backend.choose_mode(mode);
        self.change_status(|status| status.mode = mode);
        if name != "next" {
            self.tell([text::done(format!("{mode}: {}", purpose(mode, language)))]);
        }
        Ok(())
    }

    pub(super) async fn switch_language(&self, name: &str) -> Result<()> {
        let language = match name {
            "" => {
                let question = Question::new("Language / 语言", Language::ALL.map(Language::name));
                Language::ALL[self
                    .choose(Question { preset: self.language().pick(0, 1), ..question })
                    .await?]
            }
            name => name.parse()?,
        };
        self.change_status(|status| status.language = language);
        self.backend.set("language", Some(language.code()))?;
        self.tell([text::done(language.pick("The interface is in English", "界面语言已设为中文"))]);
        Ok(())
    }

    pub(super) fn configure(&self, arguments: &str) -> Result<()> {
        let language = self.language();
        if let Some((key, value)) = arguments.split_once(char::is_whitespace) {
            self.backend.set(key, Some(value.trim()))?;
            self.tell([text::done(say!(
                language,
                "Saved {key}, for the next start",
                "已保存 {key}，下次启动时生效"
            ))]);
            return Ok(());
        }
        let mut settings = self.backend.settings()?;
        settings.retain(|setting| setting.key.contains(arguments));
        if settings.is_empty() {
            return Err(ErrorKind::NotFound.error(say!(
                language,
                "there is no setting {arguments}",
                "没有 {arguments} 这项设置"
            )));
        }
        settings.sort_by_key(|setting| setting.source.is_none());
        let pair = |Setting { key, value, source, help }| {
            let about = match source {
                Some(source) => [span(value, ACCENT), span(format!(" ({source})"), DIM)],
                None if value.is_empty() => [span("", PLAIN), span(help, DIM)],
                None => [span(value, PLAIN), span(format!("  {help}"), DIM)],
            };
            (key, about.into())
        };
        let advice =
            language.pick("/config KEY VALUE changes one.", "/config KEY VALUE 可修改设置。");
        let rows = [
            vec![Row::styled(advice, DIM), Row::default()],
            text::columns(settings.into_iter().map(pair).collect(), PLAIN),
        ];
        self.front.show(Update::Page(language.pick("Settings", "设置").into(), rows.concat()));
        Ok(())
    }
}

fn purpose(mode: Mode, language: Language) -> &'static str {
    match mode {
        Mode::Code => language.pick("changes files and runs commands", "修改文件并运行命令"),
        Mode::Ask => {
            language.pick("answers questions; the files are read-only", "回答问题；文件只读")
        }
        Mode::Plan => language.pick("makes a plan; the files are read-only", "制定计划；文件只读"),
        Mode::Debug => {
            language.pick("finds a fault's cause before it fixes it", "先查明原因，再修复问题")
        }
    }
}
