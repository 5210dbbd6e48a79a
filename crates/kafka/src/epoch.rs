//! A leader's epoch, which shows whether a partition was cut and written anew at the same offsets.

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::message::BorrowedMessage;

use crate::offset::Epochs;

/// `None` if the brokers are too old to have epochs.
pub(crate) fn of(message: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: the pointer lives as long as `message`.
    Some(unsafe { sys::rd_kafka_message_leader_epoch(message.ptr()) }).filter(|&epoch| epoch >= 0)
}

/// Gives each partition of `list` its one of the `epochs`.
pub(crate) fn set(list: &mut TopicPartitionList, epochs: &Epochs) {
    // SAFETY: the list has `cnt` elements, and is borrowed mutably.
    unsafe {
        let list = &*list.ptr();
        for element in (0..list.cnt as usize).map(|index| list.elems.add(index)) {
            if let Some(&epoch) = epochs.get(&(*element).partition) {
                sys::rd_kafka_topic_partition_set_leader_epoch(element, epoch);
            }
        }
    }
}
