//! Unpacking, and group 7 of the known faults.

use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Cmd, Host, Test, paths, tests};

use super::servers::skopeo;
use crate::support::{flat, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        whiteouts_hide_only_what_is_beneath_and_never_show,
        a_file_capability_takes_effect,
        a_layer_leans_on_those_beneath_it,
        no_entry_writes_outside_its_layer,
        any_number_of_layers_starts_under_a_long_path,
        a_tree_is_what_umoci_unpacks.native_only().on_disk().limit(600),
        every_local_form_is_recognised.native_only(),
        an_export_is_the_same_image_to_skopeo_and_to_podrun.native_only(),
        verify_notices_any_change,
        only_unused_images_are_collected,
    ]
}

fn look(host: &Host, layers: impl IntoIterator<Item = Layer>, steps: &str) -> String {
    host.import(&layers.into_iter().fold(Image::probe(), Image::layer), "i");
    host.podrun("image verify").ok();
    flat(host.podrun(format!("run --rm --net=none i -- {steps}")).ok())
}

fn whiteouts_hide_only_what_is_beneath_and_never_show(host: &Host) {
    let lower = || Layer::new().file("a/b/old", "").file("gone", "").file("d/old", "");
    for upper in
        [Layer::new().file("a/new", "").opaque("a"), Layer::new().opaque("a").file("a/new", "")]
    {
        let upper = upper
            .whiteout("gone")
            .file("d/new", "")
            .whiteout("d")
            .file("e/f", "")
            .whiteout("e/never");
        assert_eq!(
            look(host, [lower(), upper], "ls /a try open /gone ls /d ls /e"),
            "new ENOENT new f"
        );
    }
}

fn a_file_capability_takes_effect(host: &Host) {
    // Version 2, effective, with CAP_NET_BIND_SERVICE permitted.
    let capability = [1_u32 | 2 << 24, 1 << 10, 0, 0, 0].map(u32::to_le_bytes).concat();
    let layer = Layer::new()
        .program("able", paths::probe())
        .owner(7, 7)
        .xattr("security.capability", capability);
    host.import(&Image::probe().layer(layer).entrypoint(&["/able"]).config("User", "app"), "i");
    assert_eq!(host.podrun("run --rm --net=none i -- status CapEff").ok(), "0000000000000400\n");
}

fn a_layer_leans_on_those_beneath_it(host: &Host) {
    let lower = Layer::new().dir("private").mode(0o700).owner(7, 8).file("target", "shared\n");
    let upper = Layer::new()
        .file("private/f", "")
        .hard_link("link", "target")
        .file("twice", "first")
        .file("twice", "second");
    assert_eq!(
        look(host, [lower, upper], "stat /private cat /link cat /twice"),
        "Directory 0700 7:8 shared second"
    );
}

fn no_entry_writes_outside_its_layer(host: &Host) {
    let victim = host.file("victim/file", "mine");
    let through = Layer::new()
        .symlink("abs", "/scratch/victim")
        .file("abs/file", "x")
        .symlink("rel", "../../../../../../../../scratch/victim");
    let through = through
        .file("rel/new", "x")
        .symlink("last", &victim)
        .file("last", "x")
        .whiteout("abs/other");
    assert_eq!(look(host, [through], "ls /scratch/victim"), "file new");
    for layer in [
        Layer::new().file("../../x", ""),
        Layer::new().hard_link("l", "../../scratch/victim/file"),
        Layer::new().hard_link("l", &victim),
        Layer::new().file("a/.wh...", ""),
    ] {
        Image::new().layer(layer).write(host.path("bad.tar"));
        host.podrun("image import /scratch/bad.tar").fails(254, &["bad.tar"]);
    }
    assert_eq!((host.names("victim"), host.read(&victim)), (vec!["file".into()], "mine".into()));
}

fn any_number_of_layers_starts_under_a_long_path(host: &Host) {
    let dir = host.dir(["a,b:c\\ d", &"x".repeat(250), &"y".repeat(250)].join("/"));
    for count in [2, 7, 8, 127] {
        let image = (1..count)
            .fold(Image::probe(), |image, n| image.layer(Layer::new().file(&format!("f/{n}"), "")));
        image.write(host.path("i.tar"));
        let run =
            host.podrun("run --rm --net=none /scratch/i.tar -- ls /f").env("PODRUN_DIR", &dir);
        assert_eq!(run.ok().split(' ').count(), count - 1);
    }
}

/// `PODRUN_TEST_ROOTFS` names a tree, such as debootstrap's, to use instead of this machine's `/etc`.
fn a_tree_is_what_umoci_unpacks(host: &Host) {
    host.require("umoci");
    let base = std::env::var("PODRUN_TEST_ROOTFS").map_or("/etc".to_owned(), |root| root + "/.");
    host.sh(format!(
        "umoci init --layout oci; umoci new --image oci:1; umoci unpack --image oci:1 b; cp -a {base} b/rootfs/
         (cd b/rootfs; mkdir odd; cd odd; truncate -s 9M sparse; echo x >>sparse; mkfifo fifo; mknod null c 1 3
          echo a >a; ln a hard; chown 7:8 a; chmod 4750 a; setfattr -n user.k -v v a; ln -s nowhere link
          touch \"$(printf 'bad\\377')\" {long}; cp a able; setcap cap_net_raw+ep able)
         umoci repack --refresh-bundle --image oci:1 b
         (cd b/rootfs; rm -r etc/apt etc/shells odd/fifo; mkdir etc/shells; echo b >etc/shells/b; chmod 700 odd)
         umoci repack --image oci:1 b; umoci unpack --image oci:1 theirs",
        long = "n".repeat(200)
    ));
    host.podrun("image import /scratch/oci --name i").ok();
    host.podrun("image extract i /scratch/ours").ok();
    let describe = "find . -mindepth 1 -printf '%p %y %m %U:%G %l' '(' -type d -o -printf ' %n %s' ')' -printf '\\n' | sort
                    find . -type f -print0 | sort -z | xargs -0 sha256sum; find . -print0 | sort -z | xargs -0 getfattr -h -d -m -";
    let [theirs, ours] = ["theirs", "ours"].map(|tree| {
        host.sh(format!("cd {tree}/rootfs; ({describe}) >../text; grep -ac . ../text"))
    });
    host.sh("diff -a theirs/text ours/text; grep -aq security.capability ours/text");
    assert!(theirs.trim().parse::<u32>().unwrap() > 100 && theirs == ours);
}

fn every_local_form_is_recognised(host: &Host) {
    let archive = host.default_archive().display();
    skopeo(
        host,
        &format!(
            "copy -q oci-archive:{archive} docker-archive:/scratch/saved.tar:example.com/saved:1"
        ),
    )
    .ok();
    host.podrun("image extract").args([host.image(), "/scratch/aci"]).ok();
    let app = r#""app": {"exec": ["/probe"], "user": "0", "group": "0", "mountPoints": [{"name": "data", "path": "/d"}]}"#;
    host.file("aci/manifest", format!(r#"{{"acKind": "ImageManifest", "name": "example.com/aci", "labels": [{{"name": "version", "value": "2"}}], {app}}}"#));
    host.sh(format!(
        "mkdir layout old; tar -C layout -xf {archive}; gzip -1 <{archive} >oci.gz; zstd -1 <saved.tar >saved.zst
         tar -C old -xf saved.tar --exclude=manifest.json; tar -C old -cf old.tar .
         truncate -s 3M aci/rootfs/sparse; tar -S -C aci/rootfs -cf rootfs.tar .; tar -C aci -cf - manifest rootfs | xz -0 >a.aci"
    ));
    for source in [
        "layout",
        "oci.gz",
        "saved.tar",
        "saved.zst",
        "old.tar",
        "rootfs.tar",
        "aci/rootfs",
        "a.aci",
        "aci",
    ] {
        host.podrun("image gc --grace-period=0s").ok();
        assert_eq!(
            host.podrun(format!(
                "run --rm --net=none /scratch/{source} --exec /probe -- echo fine"
            ))
            .ok(),
            "fine\n",
            "{source}"
        );
        host.podrun("image verify").ok();
    }
    host.sh("podrun image import - <saved.zst; podrun run --rm --net=none example.com/saved:1");
    assert_eq!(host.podrun("run --rm --net=none --volume data,kind=host,source=/scratch/aci example.com/aci:2 -- ls /d").ok(), "manifest rootfs\n");
    for content in ["", "text", &"x".repeat(2000)] {
        host.podrun("image import").arg(host.file("junk", content)).fails(254, &["/scratch/junk"]);
    }
}

fn an_export_is_the_same_image_to_skopeo_and_to_podrun(host: &Host) {
    let image = Image::probe()
        .layer(Layer::new().whiteout("etc/group").file("a", "1").file("a", "2").gzip());
    host.import(&image, "example.com/a:1");
    host.podrun("image export example.com/a:1 /scratch/a.tar").ok();
    host.podrun("image export example.com/a:1 /scratch/a.tar").fails(254, &["--overwrite"]);
    skopeo(host, "copy -q oci-archive:/scratch/a.tar dir:/scratch/copy").ok();
    assert_eq!(
        host.podrun("--dir=/scratch/other image import /scratch/a.tar").ok().trim(),
        image.configuration().digest
    );
    assert_eq!(
        host.podrun("--dir=/scratch/other image list --format=json").json()[0]["name"],
        "example.com/a:1"
    );
    assert_eq!(
        host.podrun("image cat-manifest example.com/a:1").json()["layers"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

fn verify_notices_any_change(host: &Host) {
    for (change, cause) in [
        ("printf y >f", "content"),
        ("chmod 4755 f", "mode"),
        ("rm f", "\"f\""),
        ("touch g", "added"),
    ] {
        host.import(&Image::new().layer(Layer::new().file("f", "x")), "i");
        host.sh(format!("cd /var/lib/podrun/images/layers/*/root; {change}"));
        host.podrun("image verify i").fails(254, &["image i", cause]);
        host.podrun("image rm i").ok();
    }
}

fn only_unused_images_are_collected(host: &Host) {
    let (pod, _) = start(host, "", "ready cat /etc/group");
    host.import(&Image::probe().layer(Layer::new().dir("more")), "unused");
    host.import_archive(host.default_archive(), "alias");
    let names = || Cmd::line("podrun image list --no-legend --fields=name --sort=name").ok();
    host.podrun("image gc").ok();
    assert_eq!(names().lines().count(), 3);
    host.podrun("image rm alias").ok();
    host.podrun("image rm").arg(host.image()).fails(254, &["in use"]);
    host.podrun("image gc --grace-period=0s").ok();
    assert_eq!(
        (names().trim(), host.names("/var/lib/podrun/images/layers").len()),
        (host.image(), 1)
    );
    assert!(pod.stop().ok().contains("extra"));
}
