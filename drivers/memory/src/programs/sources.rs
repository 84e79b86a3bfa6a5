//! Programs that print without end, or nearly: `yes`, `seq`, and `head -c` of a device.

use async_trait::async_trait;
use bashkit::{Command, CommandContext, CommandStatus, Result};
use clap::Parser;

use super::parse;
use crate::fs::Device;

const CHUNK: usize = 32 << 10;
/// What `head` runs for a device.
pub const DEVICE: &str = "/usr/lib/sandbar/device";

async fn pour(
    context: &CommandContext<'_>,
    chunks: impl Iterator<Item: AsRef<[u8]> + Send> + Send,
) -> Result<CommandStatus> {
    for chunk in chunks {
        // Writing to a file never waits, and `timeout` needs its turn.
        tokio::task::yield_now().await;
        context.stdout.write_all(chunk.as_ref()).await?;
    }
    Ok(CommandStatus::success())
}

pub struct Yes;

#[async_trait]
impl Command for Yes {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let line = if context.args.is_empty() { "y".into() } else { context.args.join(" ") } + "\n";
        pour(&context, std::iter::repeat(&line.repeat(CHUNK.div_ceil(line.len())))).await
    }
}

/// A number of bytes, such as `512`, `4K` or `1MB`.
pub fn size(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|it| it.eq_ignore_ascii_case(unit.trim_end_matches('B').trim_end_matches('i')))?;
    let base: usize = if unit.ends_with('B') && !unit.ends_with("iB") { 1000 } else { 1024 };
    digits.parse::<usize>().ok()?.checked_mul(base.pow(power as u32))
}

/// The arguments for [`DEVICE`], if these of `head` ask for bytes of an endless device.
pub fn device_request(args: &[String]) -> Option<Vec<String>> {
    let (device, options) = args.split_last()?;
    let options = options.concat();
    let count = options.strip_prefix("-c").or_else(|| options.strip_prefix("--bytes="))?;
    let count = size(count)?;
    matches!(device.as_str(), "/dev/zero" | "/dev/random" | "/dev/urandom")
        .then(|| vec![device.clone(), count.to_string()])
}

pub struct FromDevice;

#[async_trait]
impl Command for FromDevice {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let [device, count] = context.args else { return Ok(CommandStatus::with_code(2)) };
        let device = if device == "/dev/zero" { Device::Zero } else { Device::Random };
        let count: usize = count.parse().unwrap_or(0);
        pour(&context, (0..count).step_by(CHUNK).map(|at| device.read(CHUNK.min(count - at)))).await
    }
}

pub struct Seq;

/// Prints a sequence of numbers
#[derive(Parser)]
#[command(name = "seq", allow_negative_numbers = true)]
struct Sequence {
    #[arg(short, long, default_value = "\n", allow_hyphen_values = true)]
    separator: String,
    #[arg(short = 'w', long)]
    equal_width: bool,
    /// Text with one %g or %f, which may have a width and a precision
    #[arg(short, long, value_parser = Format::parse, conflicts_with = "equal_width")]
    format: Option<Format>,
    /// [FIRST [STEP]] LAST
    #[arg(required = true, num_args = 1..=3, value_parser = Decimal::parse)]
    numbers: Vec<Decimal>,
}

/// A number as it was written, so that steps add up exactly.
#[derive(Clone, Copy)]
struct Decimal {
    digits: i128,
    places: usize,
}

impl Decimal {
    const ONE: Self = Self { digits: 1, places: 0 };
    const MAX_PLACES: usize = 18;

    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{fraction}").parse::<i64>().ok();
        let digits = digits.filter(|_| fraction.len() <= Self::MAX_PLACES);
        Ok(Self {
            digits: digits.ok_or("it is not a decimal number")?.into(),
            places: fraction.len(),
        })
    }

    /// With this many places. Any beyond those are dropped.
    fn to(self, places: usize) -> Self {
        let digits = self.digits * 10_i128.pow(places as u32) / 10_i128.pow(self.places as u32);
        Self { digits, places }
    }

    fn text(self) -> String {
        let digits = format!("{:01$}", self.digits.abs(), self.places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - self.places);
        let (sign, point) =
            (if self.digits < 0 { "-" } else { "" }, if self.places > 0 { "." } else { "" });
        format!("{sign}{whole}{point}{fraction}")
    }
}

#[derive(Clone, Default)]
struct Format {
    before: String,
    zeros: bool,
    width: u8,
    style: Style,
    after: String,
}

#[derive(Clone, Copy, Default)]
enum Style {
    #[default]
    AsWritten,
    Shortest,
    Places(u8),
}

impl Format {
    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let parse = || {
            let (before, rest) = text.split_once('%')?;
            let (field, rest) = rest.split_at(rest.find(['g', 'f'])?);
            let (width, style) = match (field.split_once('.'), rest.starts_with('g')) {
                (None, true) => (field, Style::Shortest),
                (None, false) => (field, Style::Places(6)),
                (Some((width, places)), false) => (width, Style::Places(places.parse().ok()?)),
                (Some(_), true) => return None,
            };
            let (zeros, width) = (width.starts_with('0'), format!("0{width}").parse().ok()?);
            Some(Self { before: before.into(), zeros, width, style, after: rest[1..].into() })
        };
        parse().ok_or("only %g and %f are known here")
    }

    fn show(&self, number: Decimal) -> String {
        let near = number.digits as f64 / 10_f64.powi(number.places as i32);
        let text = match self.style {
            Style::AsWritten => number.text(),
            Style::Shortest => near.to_string(),
            Style::Places(places) => format!("{near:.*}", places.into()),
        };
        let missing = usize::from(self.width).saturating_sub(text.len());
        let (sign, digits) = text.split_at(usize::from(self.zeros && text.starts_with('-')));
        let padding = if self.zeros { "0" } else { " " }.repeat(missing);
        format!("{}{sign}{padding}{digits}{}", self.before, self.after)
    }
}

#[async_trait]
impl Command for Seq {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let Sequence { separator, equal_width, format, numbers } = match parse(context.args, 1) {
            Ok(sequence) => sequence,
            Err(refusal) => {
                context.stdout.write_all(refusal.stdout.as_bytes()).await?;
                context.stderr.write_all(refusal.stderr.as_bytes()).await?;
                return Ok(CommandStatus::with_code(refusal.exit_code));
            }
        };
        let (first, step, last) = match numbers[..] {
            [last] => (Decimal::ONE, Decimal::ONE, last),
            [first, last] => (first, Decimal::ONE, last),
            [first, step, last] if step.digits != 0 => (first, step, last),
            _ => {
                context.stderr.write_all(b"seq: the step cannot be 0\n").await?;
                return Ok(CommandStatus::with_code(1));
            }
        };
        let places = first.places.max(step.places);
        let span = last.to(Decimal::MAX_PLACES).digits - first.to(Decimal::MAX_PLACES).digits;
        let span = span * step.digits.signum();
        let count = span.div_euclid(step.to(Decimal::MAX_PLACES).digits.abs()) + 1;
        let (first, step) = (first.to(places), step.to(places));
        let widest = first.text().len().max(last.to(places).text().len()) as u8;
        let width = if equal_width { widest } else { 0 };
        let format = format.unwrap_or(Format { zeros: true, width, ..Format::default() });
        let mut items = (0..count).map(|index| {
            let number = Decimal { digits: first.digits + index * step.digits, places };
            format.show(number) + if index + 1 == count { "\n" } else { &separator }
        });
        let chunks = std::iter::repeat_with(|| items.by_ref().take(CHUNK / 32).collect::<String>());
        pour(&context, chunks.take_while(|chunk| !chunk.is_empty())).await
    }
}
