//! Replicas share only files, and one that stops lets its holds be answered first.

use hb_tests::{Project, Wire, eventually};
use rustix::process::Signal;

use super::{FLAGS, path_of, project, start, yes};
use crate::{Proxy, UNLISTED};

#[test]
fn hold_is_on_one_replica_and_a_lasting_answer_reaches_the_other() {
    let project = project(UNLISTED);
    let [first, second] = ["--audit=a.jsonl", "--audit=b.jsonl"].map(|log| start(&project, &[log]));
    let url = project.shop.https("/items");
    let mut read = first.send_as("ci", "GET", &url, "");
    assert_eq!(second.call("ann", &path_of(&first.holds(1)[0], "/answer"), Some(yes())).0, 404);
    first.answer_only(yes());
    assert_eq!([read.reply().status, second.get_as("ci", &url).status], [200, 200]);
}

#[test]
fn stop_takes_nothing_new_and_waits_for_the_answers_to_its_holds() {
    let project = project(Project::READ_ONLY);
    let mut proxy = Proxy::start(&project, &FLAGS[..5]);
    let url = project.shop.https("/order");
    let (mut held, mut open) =
        (proxy.send_as("ci", "POST", &url, "item=1"), proxy.tunnel_as("ci", &url));
    proxy.holds(1);
    proxy.process.signal(Signal::TERM);
    eventually("the drain", || (proxy.monitor("/healthz").status == 503).then_some(()));
    assert!(Wire::try_connect(proxy.address).is_none());
    open.request("POST", &url, "", "item=2").reply().assert_refused(503, "overloaded");
    proxy.answer_only(yes());
    assert_eq!(held.reply().status, 200);
    drop((held, open));
    assert_eq!(proxy.process.finish().status, 0);
    assert_eq!(project.shop.log(), ["POST /order item=1"]);
}
