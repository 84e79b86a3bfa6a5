//! `sandbar doctor`.

use sandbar::{Result, text};
use serde_json::json;

use crate::{
    app::App,
    ui::{self, BOLD, GREEN, RED},
};

/// Succeeds if any driver works.
pub async fn run(app: &App) -> Result<u8> {
    let findings = app.sandbar.doctor().await;
    if app.json {
        let drivers = findings.iter().map(|(driver, finding)| match finding {
            Ok(detail) => json!({ "driver": driver, "works": true, "detail": detail, "fix": null }),
            Err(error) => json!({ "driver": driver, "works": false, "detail": error.message, "fix": error.hint }),
        });
        ui::json(&drivers.collect::<Vec<_>>())?;
    }
    for (driver, finding) in findings.iter().filter(|_| !app.json) {
        let (mark, colour, detail) = match finding {
            Ok(detail) => ("works", GREEN, detail.clone()),
            Err(error) => {
                let fix = error.hint.iter().map(|hint| format!("\nfix: {hint}"));
                ("fails", RED, error.message.clone() + &fix.collect::<String>())
            }
        };
        let detail = text::lines(detail).replace('\n', &format!("\n{:15}", ""));
        ui::print(format_args!("{BOLD}{driver:8}{BOLD:#}{colour}{mark}{colour:#}  {detail}"))?;
    }
    Ok(u8::from(findings.iter().all(|(_, finding)| finding.is_err())))
}
