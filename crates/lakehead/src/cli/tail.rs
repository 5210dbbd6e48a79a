//! `tail`.

use futures::TryStreamExt;
use lakehead_connector::Result;
use lakehead_stream::{Tail, Transform};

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
    stop_on_signal(&control, console)?;
    let mut tail = Tail::new(maintenance::live(session, &flags.table).await?);
    (tail.rows, tail.follows) = ((!flags.all).then_some(flags.rows), flags.follow);
    let filter = flags
        .condition
        .as_deref()
        .map(|condition| session.filter(condition))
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
