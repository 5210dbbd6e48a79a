//! Where in each partition a start lies. Every call blocks.

use std::time::{SystemTime, UNIX_EPOCH};

use lakehead_connector::{ReadContext, Result, Start};
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use crate::client::{Client, Extent, Offsets};
use crate::fetch::Fetcher;
use crate::offset::Epochs;

pub(crate) fn offsets(
    start: Start,
    extent: &Extent,
    client: &Client,
    cx: &ReadContext,
) -> Result<Offsets> {
    match start {
        Start::Latest => Ok(extent.end.clone()),
        Start::At(time) => since(time, extent, client, cx),
        _ => Ok(extent.first.clone()),
    }
}

fn since(time: SystemTime, extent: &Extent, client: &Client, cx: &ReadContext) -> Result<Offsets> {
    let milliseconds = time
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros()
        .div_ceil(1000) as i64;
    let asked = client.list(
        &extent
            .end
            .keys()
            .map(|&partition| (partition, milliseconds))
            .collect(),
    );
    let answers = asked.and_then(|asked| {
        client
            .consumer
            .offsets_for_times(asked, client.topic.timeout)
    });
    let answers = answers.map_err(|error| client.explain(&error))?;
    let mut offsets = extent.end.clone();
    for answer in answers.elements() {
        answer.error().map_err(|error| client.explain(&error))?;
        let partition = answer.partition();
        let (first, end) = (extent.first[&partition], extent.end[&partition]);
        let search = |from: i64| {
            let until = Some([(partition, end)].into());
            let fetcher = Fetcher::new(
                Client::connect(&client.topic, cx)?,
                [(partition, from)].into(),
                Epochs::new(),
                until,
            )?;
            fetcher.find(cx.batch_size(), |records| {
                Ok(records.first_since(milliseconds))
            })
        };
        let found = match answer.offset() {
            Offset::Offset(offset) => Some(offset.min(end)),
            // A broker that keeps no index of times says too that there is none. Its last record shows that.
            _ if first < end && search(end - 1)?.is_some() => search(first)?,
            _ => None,
        };
        offsets.extend(found.map(|offset| (partition, offset)));
    }
    Ok(offsets)
}
