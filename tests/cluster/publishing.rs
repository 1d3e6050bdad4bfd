//! What a tag publishes, taken back from a registry and a folder as a user would take it.

use std::net::TcpStream;

use serde_json::Value;

use crate::control_plane::Cluster;
use crate::support::objects::{WILDCARD, pod};
use crate::support::server::{Process, free_port};
use crate::support::{BINARY, Folder, Outcome, column, project, wait_until, yaml};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Only this machine's binary is real. The others need only be told apart.
fn with_binaries(folder: &Folder) -> String {
    for path in
        ["linux-amd64/taintgate", "linux-arm64/taintgate", "darwin-arm64/taintgate", "windows-amd64/taintgate.exe"]
    {
        folder.write(&format!("binaries/{path}"), path);
    }
    format!("linux-{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" })
}

fn run(folder: &Folder, program: &str, arguments: &str) -> Outcome {
    let mut command = folder.command(program, arguments);
    Outcome::of(command.env("CONTAINERS_STORAGE_CONF", folder.path("storage.conf")), "")
}

#[test]
fn the_archives_install_and_match_their_checksums() {
    let folder = Folder::new();
    let own = with_binaries(&folder);
    run(&folder, "strip", &format!("-o binaries/{own}/taintgate {BINARY}")).ok();
    let (repository, files) = (format!("file://{}", folder.root().display()), format!("releases/download/v{VERSION}"));
    run(&folder, &project("release/package"), &format!("binaries {files} {repository}")).ok();

    let krew = yaml(&folder.read(&format!("{files}/taintgate.yaml")));
    let platforms = &krew["spec"]["platforms"];
    assert_eq!(column(platforms, "/selector/matchLabels/os"), ["darwin", "linux", "linux", "windows"]);
    assert_eq!(column(platforms, "/bin")[3], "taintgate.exe");
    for (uri, checksum) in column(platforms, "/uri").iter().zip(column(platforms, "/sha256")) {
        run(&folder, "sha256sum", uri.strip_prefix("file://").unwrap()).ok().says(&format!("{checksum}  "));
    }

    let install = || run(&folder, &project("release/install"), &format!("{repository} bin"));
    install().ok();
    folder.write("pod.json", pod("p", "", WILDCARD).to_string());
    run(&folder, &folder.path("bin/taintgate").to_string_lossy(), "check pod.json")
        .exits(1)
        .says("wildcard-toleration");
    folder.write(&format!("{files}/taintgate-{own}.tar.gz"), "cut short");
    install().exits(1).says("does not match its checksum");
}

#[test]
fn the_chart_installs_from_a_registry_and_names_the_image_there() {
    let cluster = Cluster::api_only("");
    let (folder, address) = (&cluster.folder, format!("127.0.0.1:{}", free_port()));
    let root = folder.root().display();
    with_binaries(folder);
    folder
        .write("storage.conf", format!("[storage]\ndriver = 'vfs'\ngraphroot = '{root}/images'\nrunroot = '{root}/run'\n"))
        .write("registry.yaml", format!("{{version: '0.1', storage: {{filesystem: {{rootdirectory: {root}/registry}}}}, http: {{addr: '{address}'}}}}"));
    let _registry =
        Process::start(folder.command("docker-registry", "serve registry.yaml"), &folder.path("registry.log"));
    wait_until("the registry listens", || TcpStream::connect(&address).is_ok());
    run(folder, &project("release/push"), &format!("binaries {address}/Owner file://{root}")).ok();

    // No replica runs, so no webhook is ever registered and the Service is never dialled.
    let chart = format!("oci://{address}/owner/charts/taintgate --version {VERSION} --plain-http");
    let installed = cluster.tool("helm", &format!("install taintgate {chart} -n taintgate --create-namespace"), "");
    installed.ok().says(&format!("helm upgrade taintgate {} -n", chart.trim_end_matches(" --plain-http")));
    let deployment = cluster.get("deployment taintgate -n taintgate");
    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    assert_eq!(image, format!("{address}/owner/taintgate:{VERSION}"));

    for arch in ["amd64", "arm64"] {
        let skopeo = |arguments: String| run(folder, "skopeo", &format!("--override-arch {arch} {arguments}")).ok();
        let config = skopeo(format!("inspect --config --tls-verify=false docker://{image}")).json();
        assert_eq!([&config["architecture"], &config["config"]["User"]], [arch, "65532:65532"]);
        skopeo(format!("copy --src-tls-verify=false docker://{image} dir:{arch}"));
        let manifest: Value = serde_json::from_str(&folder.read(&format!("{arch}/manifest.json"))).unwrap();
        let layer = column(&manifest["layers"], "/digest")[0].trim_start_matches("sha256:");
        assert_eq!(
            run(folder, "tar", &format!("-xOf {arch}/{layer} taintgate")).ok().stdout,
            format!("linux-{arch}/taintgate")
        );
    }
}
