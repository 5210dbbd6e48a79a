//! A MinIO server on loopback, behind a relay that notes each request and can fail some.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::lake::Lake;
use crate::process::{command, finish};

pub(crate) const KEY: &str = "lakehead";
pub(crate) const SECRET: &str = "only-for-tests";
pub(crate) const REGION: &str = "eu-north-1";

#[derive(Default)]
struct Traffic {
    requests: Vec<String>,
    /// Requests that hold this text are answered with this status, this many times. 400 is a timeout.
    failing: (&'static str, u16, usize),
}

/// A server with the bucket `lake`, and a local folder to work in.
pub(crate) struct Minio {
    server: Child,
    pub(crate) lake: Lake,
    pub(crate) endpoint: String,
    traffic: Arc<Mutex<Traffic>>,
}

impl Minio {
    pub(crate) fn start() -> Self {
        let (lake, listen) = (Lake::new(), || TcpListener::bind("127.0.0.1:0").unwrap());
        let (relay, address) = (listen(), listen().local_addr().unwrap().to_string());
        let server = Command::new("minio")
            .args([
                "server",
                "--quiet",
                "--address",
                &address,
                "--console-address",
                "127.0.0.1:0",
            ])
            .arg(lake.path("server/data"))
            .envs([
                ("MINIO_ROOT_USER", KEY),
                ("MINIO_ROOT_PASSWORD", SECRET),
                ("MINIO_SITE_REGION", REGION),
            ])
            .envs([
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_CI_CD", "on"),
                ("HOME", &lake.root()),
            ])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("minio is not on the path: scripts/test installs it");
        let endpoint = format!("http://{}", relay.local_addr().unwrap());
        let minio = Self {
            server,
            lake,
            endpoint,
            traffic: Arc::default(),
        };
        let traffic = Arc::clone(&minio.traffic);
        thread::spawn(move || {
            relay
                .incoming()
                .flatten()
                .for_each(|client| forward(client, &address, &traffic))
        });
        let started = Instant::now();
        while !minio.put("lake", "") {
            assert!(
                started.elapsed() < Duration::from_secs(120),
                "MinIO did not start"
            );
            thread::sleep(Duration::from_millis(100));
        }
        minio
    }

    /// A signed `PUT` that does not pass through Lakehead. `path` may hold curl's ranges.
    pub(crate) fn put(&self, path: &str, body: &str) -> bool {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--request",
            "PUT",
            "--data-binary",
            body,
        ]);
        curl.args([
            "--user",
            &format!("{KEY}:{SECRET}"),
            "--aws-sigv4",
            &format!("aws:amz:{REGION}:s3"),
        ]);
        curl.args([
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &format!("{}/{path}", self.endpoint),
        ]);
        curl.stdout(Stdio::null()).status().unwrap().success()
    }

    pub(crate) fn command(&self, script: &str) -> Command {
        self.run(&["sql", "--format", "csv", script])
    }

    /// `lakehead`, with keys and this endpoint, and with the metadata service turned off.
    pub(crate) fn run(&self, arguments: &[&str]) -> Command {
        let mut command = command(&self.lake, arguments);
        command.envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_REGION", REGION),
        ]);
        command.envs([
            ("AWS_ENDPOINT_URL", &*self.endpoint),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command
    }

    #[track_caller]
    pub(crate) fn rows(&self, script: &str) -> String {
        rows(&mut self.command(script))
    }

    /// The requests since the last call.
    pub(crate) fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.traffic.lock().unwrap().requests)
    }

    pub(crate) fn fail(&self, holding: &'static str, status: u16, times: usize) {
        self.traffic.lock().unwrap().failing = (holding, status, times);
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The rows of a command that must succeed, with `;` between them.
#[track_caller]
pub(crate) fn rows(command: &mut Command) -> String {
    let (code, output, errors) = finish(command.spawn().unwrap());
    assert_eq!(code, 0, "{errors}");
    output.lines().skip(1).collect::<Vec<_>>().join("; ")
}

fn forward(mut client: TcpStream, address: &str, traffic: &Arc<Mutex<Traffic>>) {
    let Ok(mut server) = TcpStream::connect(address) else {
        return;
    };
    let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
    [&client, &server]
        .iter()
        .for_each(|socket| socket.set_nodelay(true).unwrap());
    thread::spawn(move || {
        // However the server's side ends, a reset included, the client must learn of it.
        let _ = std::io::copy(&mut answers, &mut back);
        back.shutdown(Shutdown::Both)
    });
    let traffic = Arc::clone(traffic);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let head = String::from_utf8_lossy(&buffer[..length.min(2000)]);
            if let Some((request, _)) = head.split_once(" HTTP/1.1\r\n") {
                let Traffic {
                    requests,
                    failing: (holding, status, times),
                } = &mut *traffic.lock().unwrap();
                requests.push(request.to_owned());
                if *times > 0 && request.contains(*holding) {
                    *times -= 1;
                    let body = match status {
                        400 => "<Error><Code>RequestTimeout</Code></Error>",
                        _ => "",
                    };
                    let _ = write!(
                        client,
                        "HTTP/1.1 {status} No\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
                        body.len()
                    );
                    break;
                }
            }
            if server.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        server.shutdown(Shutdown::Both)
    });
}
