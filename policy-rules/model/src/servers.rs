//! How real servers read a path: each takes some of these steps, in this order.

type Step = fn(String) -> String;

const STEPS: [Step; 9] = [
    strip_parameters,
    decode,
    decode,
    |path| path.split(['\0', '?', '#']).next().unwrap().into(),
    |path| path.replace('\\', "/"),
    |path| {
        path.split('/')
            .filter(|segment| !segment.is_empty())
            .flat_map(|segment| ["/", segment])
            .collect()
    },
    resolve_dots,
    |path| {
        path.split('/')
            .map(|segment| segment.trim_end_matches(['.', ' ']))
            .collect::<Vec<_>>()
            .join("/")
    },
    |path| path.to_ascii_lowercase(),
];

/// The path as each possible server sees it.
pub fn readings(path: &str) -> Vec<String> {
    let mut readings = vec![path.to_owned()];
    for step in STEPS {
        readings.extend(readings.clone().into_iter().map(step));
        readings.sort();
        readings.dedup();
    }
    readings
}

pub fn segments(path: &str) -> Vec<&str> {
    path.split('/').skip(1).collect()
}

pub fn glob(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        ([], _) => path.is_empty(),
        (["**", rest @ ..], _) => (0..=path.len()).any(|taken| glob(rest, &path[taken..])),
        ([first, rest @ ..], [segment, path @ ..]) => {
            (first == segment || *first == "*" && !segment.is_empty()) && glob(rest, path)
        }
        _ => false,
    }
}

/// Whether some server routes `path` to `pattern`. Routers mostly ignore a trailing slash.
pub fn some_reading_fits(pattern: &str, path: &str) -> bool {
    let pattern = segments(pattern.strip_suffix('/').unwrap_or(pattern));
    readings(path)
        .iter()
        .any(|path| glob(&pattern, &segments(path.strip_suffix('/').unwrap_or(path))))
}

fn decode(path: String) -> String {
    let escaped = path.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
}

fn strip_parameters(path: String) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap()).collect::<Vec<_>>().join("/")
}

fn resolve_dots(path: String) -> String {
    let mut kept = Vec::new();
    for segment in segments(&path) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}
