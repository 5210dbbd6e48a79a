//! `tail`.

use futures::TryStreamExt;
use lakehead_connector::Result;
use lakehead_delta::Delta;
use lakehead_iceberg::Iceberg;
use lakehead_stream::{Tail, Transform};
use lakehead_table::{ON_CHANGE, OpenFormat};

use super::console::{Console, Warned};
use super::progress::stop_on_signal;
use super::{Stop, arguments, maintenance, output};
use crate::{Control, Session};

pub(super) async fn tail(
    session: &Session,
    flags: &arguments::Tail,
    console: &Console,
) -> Result<(), Stop> {
    let control = Control::new();
    stop_on_signal(vec![control.clone()], console)?;
    let mut source = session.definition(&flags.table).await?;
    if !matches!(source.format.as_deref(), Some(Delta::NAME | Iceberg::NAME)) {
        source = maintenance::live(session, &flags.table).await?;
    }
    if !flags.changes && source.options.get(ON_CHANGE).is_none() {
        source.options.set(ON_CHANGE, "append");
    }
    let mut tail = Tail::new(source);
    (tail.rows, tail.follows) = ((!flags.all).then_some(flags.rows), flags.follow);
    tail.shows_changes = flags.changes;
    let condition = flags
        .condition
        .as_deref()
        .or(flags.changes.then_some("true"));
    let filter = condition
        .map(|condition| session.filter(condition, flags.changes))
        .transpose()?;
    let mut batches = tail.read(
        session.connectors(),
        filter.as_ref().map(|select| select as &dyn Transform),
        session.context(),
        &control,
    );
    let mut shown: Option<(_, Box<dyn output::Writer>)> = None;
    let mut warned = Warned::default();
    while let Some(batch) = batches.try_next().await? {
        console.show_warnings(session.context(), &mut warned);
        if let Some((_, mut narrower)) = shown.take_if(|(columns, _)| *columns != batch.schema()) {
            narrower.finish()?;
        }
        let (_, writer) = shown.get_or_insert_with(|| {
            (
                batch.schema(),
                output::writer(flags.format, &batch.schema()),
            )
        });
        writer.write(&batch)?;
        if flags.follow && batch.num_rows() > 0 {
            writer.show()?;
        }
    }
    Ok(shown.map_or(Ok(()), |(_, mut writer)| writer.finish())?)
}
