//! The examples that end each `--help`.

pub(super) const OVERVIEW: &str = r#"Examples:
  lakehead describe flights/
  lakehead sql "SELECT carrier, count(*) FROM 'flights/' WHERE month = 7 GROUP BY 1"
  lakehead sql "COPY 'fares.csv' TO 'fares/' STORED AS PARQUET PARTITIONED BY (carrier)"
  lakehead ingest app.log events/ --partition-by kind
  lakehead tail events/ --where "kind = 'error'""#;

pub(super) const SQL: &str = r#"Examples:
  lakehead sql "SELECT * FROM 'flights/' WHERE origin = 'JFK' LIMIT 5" --stats
  lakehead sql "SELECT * FROM 'logs/*.jsonl'" --format csv > logs.csv
  lakehead sql "COPY 'fares.csv' TO 'fares/' STORED AS PARQUET PARTITIONED BY (carrier)"
  lakehead sql "COPY 'more.csv' TO 'fares/' PARTITIONED BY (carrier) OPTIONS (mode 'append')"
  lakehead sql "SELECT * FROM 'bare.csv'" --option header=false"#;

pub(super) const LS: &str = "Examples:
  lakehead ls
  lakehead ls s3://lake/raw/ --format json";

pub(super) const DESCRIBE: &str = "Examples:
  lakehead describe flights/
  lakehead describe 'logs/*.jsonl' --format json";

pub(super) const PARTITIONS: &str = r#"Examples:
  lakehead partitions flights/
  lakehead partitions flights/ --where "month = 7 AND origin = 'JFK'""#;

pub(super) const INGEST: &str = r#"Examples:
  lakehead ingest app.log events/ --follow --rejects bad.jsonl
  lakehead ingest server.log lines/ --from text
  lakehead ingest kafka://broker:9092/clicks clicks/ --follow --partition-by day \
      --select "SELECT *, CAST(ts AS DATE) AS day FROM source"
  lakehead ingest 'postgres://me@db/shop?table=public.orders' orders/ --follow
  lakehead ingest bad.jsonl events/ --from rejects"#;

pub(super) const RUN: &str = r#"Examples:
  lakehead run jobs.toml --check
  lakehead run jobs.toml --metrics 127.0.0.1:9464 --log-format json

A job has the flags of ingest:
  [[job]]
  source = "postgres://me@db/shop?table=public.orders"
  table = "orders/"
  options = { "postgres.password" = "${SHOP_PASSWORD}" }"#;

pub(super) const TAIL: &str = r#"Examples:
  lakehead tail events/ -n 100
  lakehead tail events/ --follow --where "kind = 'error'" --format jsonl"#;

pub(super) const VACUUM: &str = "Examples:
  lakehead vacuum events/ --dry-run
  lakehead vacuum events/ --retain 36h";

pub(super) const HISTORY: &str = r#"Examples:
  lakehead history events/ -n 5
  lakehead sql "SELECT count(*) FROM 'events/' VERSION AS OF 0""#;

pub(super) const COMPLETIONS: &str = r#"Examples:
  eval "$(lakehead completions bash)"    # in ~/.bashrc
  eval "$(lakehead completions zsh)"     # in ~/.zshrc, after compinit
  lakehead completions fish > ~/.config/fish/completions/lakehead.fish"#;
