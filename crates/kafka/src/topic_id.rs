//! A topic's id, which tells it from an earlier one of the same name.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::{Client, ClientContext};

/// Asks the broker with the id `broker`. `None` if it does not answer, or is too old to have ids.
pub(crate) fn topic_id(
    client: &Client<impl ClientContext>,
    topic: &str,
    broker: i32,
    timeout: Duration,
) -> Option<String> {
    let (name, milliseconds) = (
        CString::new(topic).ok()?,
        timeout.as_millis().min(60_000) as i32,
    );
    let (kafka, mut names, mut unused) = (client.native_ptr(), [name.as_ptr()], [0; 256]);
    // SAFETY: `kafka` lives as long as `client`. The library copies the name, the collection and the
    // options. Each object that is made here is destroyed once, after the last use of what it owns.
    let halves = unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let options = sys::rd_kafka_AdminOptions_new(
            kafka,
            sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
        );
        sys::rd_kafka_AdminOptions_set_request_timeout(
            options,
            milliseconds,
            unused.as_mut_ptr(),
            unused.len(),
        );
        sys::rd_kafka_AdminOptions_set_broker(options, broker, unused.as_mut_ptr(), unused.len());
        let queue = sys::rd_kafka_queue_new(kafka);
        sys::rd_kafka_DescribeTopics(kafka, topics, options, queue);
        let event = sys::rd_kafka_queue_poll(queue, milliseconds + 1000);
        let halves = id_in(event);
        if !event.is_null() {
            sys::rd_kafka_event_destroy(event);
        }
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(topics);
        halves
    };
    halves
        .filter(|id| *id != (0, 0))
        .map(|(high, low)| format!("{high:016x}{low:016x}"))
}

/// # Safety
///
/// `event` is null, or the live answer to a call of `rd_kafka_DescribeTopics`.
unsafe fn id_in(event: *mut sys::rd_kafka_event_t) -> Option<(i64, i64)> {
    // SAFETY: every pointer is checked before it is followed, and belongs to `event`.
    unsafe {
        if event.is_null()
            || sys::rd_kafka_event_error(event)
                != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            return None;
        }
        let (result, mut count) = (
            sys::rd_kafka_event_DescribeTopics_result(event).as_ref()?,
            0,
        );
        let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topic = (count > 0)
            .then(|| *topics)
            .filter(|&topic| sys::rd_kafka_TopicDescription_error(topic).is_null())?;
        let id = sys::rd_kafka_TopicDescription_topic_id(topic).as_ref()?;
        Some((
            sys::rd_kafka_Uuid_most_significant_bits(id),
            sys::rd_kafka_Uuid_least_significant_bits(id),
        ))
    }
}
