//! Where the time of the median init, joins and upgrade went, as an SVG picture.

use crate::round::{Round, Run};

const LEFT: f64 = 90.0;
const WIDTH: f64 = 720.0;
const LETTER: f64 = 6.6;
const COLOURS: [&str; 4] = ["#f2c57c", "#9ec5e8", "#a8d5a2", "#d7b5e0"];

/// A stretch's name, and the words with which kubeadm and kubestrap end it. The last has none.
type Stretch = (&'static str, [&'static str; 2]);

const INIT: &[Stretch] = &[
    ("checks, keys, files", ["[wait-control-plane]", "started the kubelet"]),
    ("Kubernetes starts", ["[upload-config]", "the control plane is healthy"]),
    ("objects", ["", ""]),
];
const JOIN: &[Stretch] = &[
    ("checks, discovery", ["Starting the kubelet", "started the kubelet"]),
    ("the controllers start and sign, and the kubelet registers", ["", ""]),
];
const CONTROL_PLANE_JOIN: &[Stretch] = &[
    ("checks, keys, files", ["Starting the kubelet", "started the kubelet"]),
    ("the kubelet, etcd and the API server start, and the node registers", ["", ""]),
];
const UPGRADE: &[Stretch] = &[
    ("checks, backup, etcd", ["Preparing for \"kube-apiserver\"", "saved manifests"]),
    ("API server", ["\"kube-apiserver\" upgraded", "kube-apiserver is replaced"]),
    ("controller manager and scheduler", ["\"kube-scheduler\" upgraded", "control plane is at"]),
    ("the rest", ["", ""]),
];

pub fn draw(theirs: &[Round], ours: &[Round]) -> String {
    let medians = |pick| [theirs, ours].map(|rounds| median(rounds, pick));
    let panels = [
        panel(0.0, "init", INIT, medians(|it| &it.init)),
        panel(130.0, "a worker's join straight after", JOIN, medians(|it| &it.worker_join)),
        panel(260.0, "a control plane's join", CONTROL_PLANE_JOIN, medians(|it| &it.second_join)),
        panel(390.0, "upgrade apply", UPGRADE, medians(|it| &it.upgrade)),
    ];
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='880' height='520' font-family='sans-serif' font-size='12'>\n\
         <rect width='880' height='520' fill='white'/>\n{}</svg>\n",
        panels.concat()
    )
}

fn median(rounds: &[Round], pick: fn(&Round) -> &Run) -> &Run {
    let mut runs: Vec<_> = rounds.iter().map(pick).collect();
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs[runs.len() / 2]
}

fn panel(top: f64, title: &str, stretches: &[Stretch], runs: [&Run; 2]) -> String {
    let scale = WIDTH / runs[0].seconds.max(runs[1].seconds);
    let mut svg = text(10.0, top + 22.0, &format!("<tspan font-weight='bold'>{title}</tspan>"));
    for (tool, (name, run)) in ["kubeadm", "kubestrap"].into_iter().zip(runs).enumerate() {
        let (y, mut start) = (top + 32.0 + 30.0 * tool as f64, 0.0);
        svg += &text(10.0, y + 16.0, name);
        for ((stretch, ends), colour) in stretches.iter().zip(COLOURS) {
            let end = match ends[tool] {
                "" => run.seconds,
                words => run.lines.iter().find(|(_, line)| line.contains(words)).expect(words).0,
            };
            eprintln!("{title}, {name}, {stretch}: {:.2} s", end - start);
            let (x, width) = (LEFT + start * scale, (end - start) * scale);
            svg += &rectangle(x, y, width, 24.0, colour);
            if width > 4.5 * LETTER {
                svg += &text(x + 4.0, y + 16.0, &format!("{:.1}", end - start));
            }
            start = end;
        }
        svg += &text(LEFT + start * scale + 6.0, y + 16.0, &format!("{start:.1} s"));
    }
    let mut x = LEFT;
    for ((stretch, _), colour) in stretches.iter().zip(COLOURS) {
        svg += &rectangle(x, top + 98.0, 12.0, 12.0, colour);
        svg += &text(x + 16.0, top + 108.0, stretch);
        x += 34.0 + stretch.len() as f64 * LETTER;
    }
    svg
}

fn text(x: f64, y: f64, content: &str) -> String {
    format!("<text x='{x:.0}' y='{y}'>{content}</text>\n")
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!("<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{height}' fill='{colour}'/>\n")
}
