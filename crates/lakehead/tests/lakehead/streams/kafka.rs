//! Topics, over the real protocol, on librdkafka's mock cluster.

use std::ffi::CString;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use lakehead::connector::{StreamMode, TableDefinition};
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{AVRO_SCHEMA, IDS, check_conforms, lines, rows};
use crate::lake::Lake;

const WAIT: Duration = Duration::from_secs(60);

/// Three brokers on loopback, with the topic `clicks`.
pub(super) struct Brokers {
    /// The client that owns the cluster.
    owner: BaseProducer,
    producer: BaseProducer,
    pub(super) url: String,
}

impl Brokers {
    pub(super) fn start(partitions: i32) -> Self {
        let owner: BaseProducer = ClientConfig::new()
            .set("test.mock.num.brokers", "3")
            .create()
            .unwrap();
        let address = owner.client().mock_cluster().unwrap().bootstrap_servers();
        assert!(
            address
                .split(',')
                .all(|broker| broker.starts_with("127.0.0.1:"))
        );
        let brokers = Self {
            owner,
            producer: client(&address).create().unwrap(),
            url: format!("kafka://{address}/clicks"),
        };
        brokers
            .cluster()
            .create_topic("clicks", partitions, 3)
            .unwrap();
        brokers
    }

    pub(super) fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.owner.client().mock_cluster().unwrap()
    }

    pub(super) fn send_raw(&self, partition: i32, key: &[u8], value: Option<&str>) {
        let mut record = BaseRecord::to("clicks")
            .partition(partition)
            .key(key)
            .timestamp(1_767_225_600_000);
        record.payload = value;
        self.producer
            .send(record)
            .map_err(|failure| failure.0)
            .unwrap();
    }

    pub(super) fn send(&self, partition: i32, ids: impl IntoIterator<Item = i64>) {
        ids.into_iter().for_each(|id| {
            self.send_raw(partition, format!("k{id}").as_bytes(), Some(&lines([id])))
        });
        self.producer.flush(WAIT).unwrap();
    }

    /// Produces one message by hand, since a client would get its checksum right.
    fn send_damaged(&self, value: &[u8]) {
        let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let short = |bytes: &[u8]| [&[2 * bytes.len() as u8], bytes].concat();
        // No key, and no headers.
        let record = short(&[&[0, 0, 0, 1], &*short(value), &[0]].concat());
        // The leader's epoch, format 2, and zeros from the checksum to the times. No producer.
        let head = [&[0, 0, 0, 0, 2][..], &[0; 26], &[0xff; 14], &[0, 0, 0, 1]].concat();
        let batch = [&[0; 8], &*sized(&[head, record].concat())].concat();
        // Produce, version 3, for partition 0 of one topic.
        let request = b"\0\0\0\x03\0\0\0\x01\xff\xff\xff\xff\0\x01\0\0\x10\0\0\0\0\x01\0\x06clicks\0\0\0\x01\0\0\0\0";
        self.cluster()
            .partition_leader("clicks", 0, Some(1))
            .unwrap();
        let brokers = self.cluster().bootstrap_servers();
        let mut leader = TcpStream::connect(brokers.split(',').next().unwrap()).unwrap();
        leader
            .write_all(&sized(&[request, &*sized(&batch)].concat()))
            .unwrap();
        leader.read_exact(&mut [0; 8]).unwrap();
    }

    /// Deletes the topic, and makes it again.
    #[allow(unsafe_code, reason = "the safe bindings lack this call")]
    fn recreate(&mut self, partitions: i32) {
        let name = CString::new("clicks").unwrap();
        // SAFETY: the owner, and so its cluster, outlives the call.
        unsafe {
            sys::rd_kafka_mock_topic_delete(
                sys::rd_kafka_handle_mock_cluster(self.owner.client().native_ptr()),
                name.as_ptr(),
            )
        };
        self.cluster()
            .create_topic("clicks", partitions, 3)
            .unwrap();
        let address = self.cluster().bootstrap_servers();
        self.producer = client(&address).create().unwrap();
    }

    #[allow(unsafe_code, reason = "the safe bindings lack this call")]
    fn expire(&self, partition: i32, before: i64) {
        let name = CString::new("clicks").unwrap();
        // SAFETY: as above.
        unsafe {
            let cluster = sys::rd_kafka_handle_mock_cluster(self.owner.client().native_ptr());
            sys::rd_kafka_mock_partition_delete_records(cluster, name.as_ptr(), partition, before)
        };
    }
}

fn client(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", address)
        .set("enable.idempotence", "true")
        .set("compression.type", "zstd");
    config
}

#[test]
fn a_topic_lands_once_with_its_metadata_and_the_group_hears_of_it() {
    let (brokers, mut lake) = (Brokers::start(2), Lake::new());
    brokers.send(0, [1, 2]);
    brokers.send_raw(1, b"\xff", None);
    brokers.send(1, [3]);
    let flags = [
        "--select",
        "SELECT *, _key, _partition, _offset, _timestamp FROM source",
        "--option",
        "kafka.group.id=lag",
    ];
    lake.ingest(&brokers.url, &flags);
    assert_eq!(lake.ingest(&brokers.url, &flags), "No new rows for t/.");
    assert_eq!(
        lake.rows("FROM '@t/' ORDER BY id")
            .replace("|2026-01-01T00:00:00Z", ""),
        "1|b|k1|0|0; 2|a|k2|0|1; 3|b|k3|1|1; ∅|∅|\\xff|1|0"
    );
    let watcher: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers.cluster().bootstrap_servers())
        .set("group.id", "lag")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range("clicks", 0, 1);
    let offsets: Vec<_> = watcher
        .committed_offsets(partitions, WAIT)
        .unwrap()
        .elements()
        .iter()
        .map(|element| element.offset())
        .collect();
    assert_eq!(offsets, [Offset::Offset(2); 2]);
    lake.run(&["ingest", &brokers.url, "plain/", "--to", "parquet"]);
    assert_eq!(lake.names("FROM '@plain/'"), "id|k");
}

/// The mock hides no transaction from a consumer, so this cannot show that an aborted one is skipped.
#[test]
fn transactions_land_and_the_job_ends() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    let producer: BaseProducer = client(&brokers.cluster().bootstrap_servers())
        .set("transactional.id", "tx")
        .create()
        .unwrap();
    producer.init_transactions(WAIT).unwrap();
    for id in [1, 2] {
        producer.begin_transaction().unwrap();
        producer
            .send(BaseRecord::<(), _>::to("clicks").payload(&lines([id])))
            .map_err(|failure| failure.0)
            .unwrap();
        producer.commit_transaction(WAIT).unwrap();
        // The mock gives a transaction's marker no checksum.
        lake.ingest(&brokers.url, &["--option", "kafka.check.crcs=false"]);
    }
    assert_eq!(lake.rows(IDS), "1; 2");
}

#[test]
fn a_job_outlives_broker_failures_and_says_so() {
    let (brokers, mut lake) = (Brokers::start(2), Lake::new());
    let job = lake.follow(&brokers.url, &[]);
    brokers.send(0, [1]);
    lake.until(IDS, "1");
    let cluster = brokers.cluster();
    (0..2).for_each(|partition| {
        cluster
            .partition_leader("clicks", partition, Some(3))
            .unwrap()
    });
    cluster.broker_down(1).unwrap();
    cluster.request_errors(
        RDKafkaApiKey::Fetch,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION; 3],
    );
    brokers.send(1, [2]);
    lake.until(IDS, "1; 2");
    cluster.broker_down(-1).unwrap();
    std::thread::sleep(Duration::from_secs(6));
    cluster.broker_up(-1).unwrap();
    brokers.send(0, [3]);
    lake.until(IDS, "1; 2; 3");
    let (code, _, said) = job.signal("-TERM");
    assert!(
        code == 0
            && said.contains("cannot reach the Kafka brokers")
            && said.contains("Landed 3 rows"),
        "{said}"
    );
}

#[test]
fn a_job_is_not_caught_up_while_the_brokers_are_down() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    let job = lake.follow(&brokers.url, &[]);
    lake.until(IDS, "1");
    brokers.cluster().broker_down(-1).unwrap();
    // Progress is logged every ten seconds.
    std::thread::sleep(Duration::from_secs(12));
    let said = job.kill();
    let (_, since) = said.split_once("cannot reach").expect(&said);
    assert!(!since.contains("caught up"), "{said}");
}

#[test]
fn a_message_that_fails_its_checksum_is_an_error() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    lake.ingest(&brokers.url, &[]);
    brokers.send_damaged(lines([2]).as_bytes());
    lake.refuses_to_ingest(
        &brokers.url,
        &["--option", "timeout=3s"],
        &["clicks", "checksum"],
    );
    assert_eq!(lake.rows(IDS), "1");
}

#[test]
fn a_user_who_is_denied_the_group_still_reads() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    brokers.cluster().request_errors(
        RDKafkaApiKey::FindCoordinator,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED; 1000],
    );
    let job = lake.follow(&brokers.url, &[]);
    lake.until(IDS, "1");
    // A consumer may first ask for its group a second after it starts.
    std::thread::sleep(Duration::from_secs(2));
    brokers.send(0, [2]);
    lake.until(IDS, "1; 2");
    let (code, _, said) = job.signal("-TERM");
    assert!(code == 0 && said.contains("consumer group"), "{said}");
}

#[test]
fn a_leader_that_has_not_heard_of_its_partition_is_asked_again() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    brokers.cluster().request_errors(
        RDKafkaApiKey::ListOffsets,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART],
    );
    lake.ingest(&brokers.url, &[]);
    assert_eq!(lake.rows(IDS), "1");
}

#[test]
fn a_partition_that_the_position_lacks_starts_at_its_beginning() {
    let (brokers, mut lake) = (Brokers::start(2), Lake::new());
    brokers.send(0, [1]);
    lake.ingest(&brokers.url, &["--to", "parquet"]);
    // The mock cannot add a partition, so the position is made to predate one.
    let name = format!(
        "t/_lakehead/commits/{}",
        lake.files("t/_lakehead/commits").pop().unwrap()
    );
    let record = String::from_utf8(lake.read(&name)).unwrap();
    assert!(record.contains(r#",\"1\":0"#), "{record}");
    lake.write(&name, record.replace(r#",\"1\":0"#, ""));
    brokers.send(1, [2, 3]);
    lake.ingest(&brokers.url, &["--start", "latest"]);
    assert_eq!(lake.rows(IDS), "1; 2; 3");
}

#[test]
fn an_expired_offset_is_an_error_that_start_settles() {
    let (brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    lake.ingest(&brokers.url, &[]);
    [2, 3, 4].into_iter().for_each(|id| brokers.send(0, [id]));
    brokers.expire(0, 3);
    lake.refuses_to_ingest(
        &brokers.url,
        &[],
        &["partition 0", "offsets 1 to 2 expired", "--start earliest"],
    );
    assert!(
        lake.ingest(&brokers.url, &["--start", "earliest"])
            .contains("warning")
    );
    assert_eq!(lake.rows(IDS), "1; 4");
}

#[test]
fn a_recreated_topic_is_an_error_even_if_it_has_grown_past_the_offset() {
    let (mut brokers, mut lake) = (Brokers::start(1), Lake::new());
    brokers.send(0, [1]);
    let job = lake.follow(&brokers.url, &[]);
    lake.until(IDS, "1");
    brokers.recreate(1);
    assert_eq!(job.end().0, 1);
    brokers.send(0, [2, 3]);
    lake.refuses_to_ingest(&brokers.url, &[], &["deleted and recreated", "--start"]);
    lake.ingest(&brokers.url, &["--start", "earliest"]);
    assert_eq!(lake.rows(IDS), "1; 2; 3");
}

#[test]
fn a_bad_record_is_named_by_topic_partition_and_offset() {
    let (brokers, mut lake) = (Brokers::start(2), Lake::new());
    ["1;x", "two;y;z", "3;"]
        .into_iter()
        .for_each(|value| brokers.send_raw(1, b"", Some(value)));
    brokers.send(0, []);
    lake.refuses_to_ingest(
        &brokers.url,
        &[],
        &["topic clicks, partition 1, offset 0", "--from"],
    );
    lake.refuses_to_ingest(&brokers.url, &["--from", "csv"], &["--schema"]);
    let flags = [
        "--from",
        "csv",
        "--option",
        "delimiter=;",
        "--schema",
        "id INT, name VARCHAR",
        "--rejects",
        "rejects.jsonl",
    ];
    lake.ingest(&brokers.url, &flags);
    assert_eq!(lake.rows("FROM '@t/' ORDER BY id"), "1|x; 3|∅");
    assert_eq!(
        lake.rows("SELECT position FROM '@rejects.jsonl'"),
        "topic clicks, partition 1, offset 1"
    );
}

#[test]
fn what_keeps_a_job_from_starting_is_named_and_no_secret_is() {
    let (brokers, lake) = (Brokers::start(1), Lake::new());
    let refuses = |url: &str, options: &[&str], parts: &[&str]| {
        let flags: Vec<_> = options
            .iter()
            .chain(&["timeout=2s"])
            .flat_map(|option| ["--option", option])
            .collect();
        lake.refuses_to_ingest(url, &flags, parts);
        let said = crate::process::finish(crate::process::spawn(
            &lake,
            &[&["ingest", url, "t/"], &flags[..]].concat(),
        ))
        .2;
        assert!(!said.contains("hunter2"), "{said}");
    };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    refuses(
        &format!("kafka://{address}/clicks"),
        &[],
        &["cannot reach", &address],
    );
    refuses(
        &format!("kafka://me:hunter2@{address}/clicks"),
        &[],
        &["kafka://HOST:PORT/TOPIC"],
    );
    refuses(
        &brokers.url.replace("clicks", "nope"),
        &[],
        &["no topic nope"],
    );
    let login = [
        "kafka.security.protocol=sasl_plaintext",
        "kafka.sasl.mechanism=SCRAM-SHA-512",
        "kafka.sasl.username=me",
        "kafka.sasl.password=hunter2",
    ];
    refuses(&brokers.url, &login, &["login", "failed"]);
    refuses(
        &brokers.url,
        &["kafka.security.protocol=ssl"],
        &["kafka.security.protocol"],
    );
    refuses(
        &brokers.url,
        &["kafka.no.such.password=hunter2"],
        &["kafka.no.such.password"],
    );
    refuses(
        &brokers.url,
        &["kafka.isolation.level=read_uncommitted"],
        &["is fixed"],
    );
    refuses(
        &brokers.url,
        &["kafka.topic.auto.offset.reset=latest"],
        &["is fixed", "--start"],
    );
    brokers
        .cluster()
        .topic_error(
            "clicks",
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
        )
        .unwrap();
    refuses(&brokers.url, &[], &["do not let this user read"]);
}

#[test]
fn conforms_in_both_modes() {
    for mode in [StreamMode::MicroBatches, StreamMode::Continuous] {
        let brokers = Brokers::start(3);
        let send = |ids: Vec<i64>| {
            ids.into_iter()
                .for_each(|id| brokers.send(id as i32 % 3, [id]))
        };
        check_conforms(TableDefinition::new(&brokers.url), mode, rows(12, 2), send);
    }
}

/// The URL of a registry whose every schema is one of Avro, with an `id`.
fn registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            assert_ne!(socket.read(&mut [0; 4096]).unwrap(), 0);
            write!(
                socket,
                "HTTP/1.0 200 OK\r\n\r\n{}",
                serde_json::json!({"schema": AVRO_SCHEMA})
            )
            .unwrap();
        }
    });
    url
}

#[test]
fn avro_messages_conform_in_both_modes() {
    for mode in [StreamMode::MicroBatches, StreamMode::Continuous] {
        let brokers = Brokers::start(3);
        let send = |ids: Vec<i64>| {
            for id in ids {
                let message = format!("\0\0\0\0\x01{}", char::from(id as u8 * 2));
                brokers.send_raw(id as i32 % 3, b"k", Some(&message));
            }
            brokers.producer.flush(WAIT).unwrap();
        };
        let source = TableDefinition::new(&brokers.url)
            .with_option("from", "avro")
            .with_option("schema_registry", registry());
        check_conforms(source, mode, rows(12, 1), send);
    }
}
