//! Uses the common generics of the standard library with common types, so that `signatures.py` has their code to read.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::hint::black_box;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::sync::{mpsc, Arc, Mutex, OnceLock, RwLock};
use std::{env, fs, io, thread, time};

#[inline(never)]
fn collections<T: Clone + Debug + Hash + Ord>(mut items: Vec<T>) {
    items.extend_from_slice(&black_box(items.clone()));
    items.insert(0, items[1].clone());
    items.remove(black_box(2));
    items.sort();
    black_box(&mut items).sort_unstable();
    items.dedup();
    let mut counts = HashMap::<T, usize>::new();
    let mut ordered = BTreeMap::<T, String>::new();
    for item in &items {
        *counts.entry(item.clone()).or_default() += 1;
        ordered.insert(item.clone(), format!("{item:?}"));
    }
    counts.insert(items[0].clone(), 0);
    println!("{:?} {:?}", counts.remove(&items[1]), ordered.remove(&items[1]));
    println!("{counts:?} {ordered:?} {:?} {:?}", counts.get(&items[0]), ordered.get(&items[0]));
    println!("{:?}", items.iter().cloned().collect::<HashSet<_>>());
    println!("{:?}", items.iter().cloned().collect::<BTreeSet<_>>());
    let mut queue = VecDeque::from(items.clone());
    queue.push_back(items[0].clone());
    let mut heap = BinaryHeap::from(items.clone());
    heap.push(items[0].clone());
    println!("{:?} {:?} {:?}", queue.pop_front(), heap.pop(), items.drain(1..).collect::<Vec<_>>());
}

#[inline(never)]
fn parsed<T: FromStr>(words: &[String]) -> Vec<T> {
    words.iter().filter_map(|it| it.parse().ok()).collect()
}

#[inline(never)]
fn text(text: &str) {
    let words: Vec<&str> = text.split_whitespace().chain(text.split(',')).chain(text.split("::")).collect();
    let lines: Vec<String> = text.lines().map(|it| it.trim().to_lowercase().replace("a", "b")).collect();
    let mut letters: String = text.chars().rev().filter(|it| it.is_alphanumeric()).collect();
    letters.push('é');
    letters.push_str(&words.join(" "));
    println!(
        "{} {:?} {:?} {:?}",
        lines.join("\n"),
        letters.find("ab"),
        text.rfind('/'),
        text.split_once('=')
    );
    println!("{} {} {:?}", text.contains("needle"), text.repeat(3), String::from_utf8(text.into()));
    collections(words);
    collections(lines);
    collections(letters.chars().collect());
    collections(letters.into_bytes());
}

#[inline(never)]
fn files(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut file = fs::OpenOptions::new().read(true).append(true).open(path)?;
    let (mut bytes, mut line) = (fs::read(path)?, fs::read_to_string(path)?);
    file.read_exact(&mut bytes)?;
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    io::stdin().read_line(&mut line)?;
    let mut copy = BufWriter::new(fs::File::create(path.with_extension("copy"))?);
    for line in BufReader::new(&file).lines().chain(io::stdin().lock().lines()) {
        writeln!(copy, "{}", line?)?;
    }
    io::copy(&mut file, &mut copy)?;
    copy.flush()?;
    fs::write(path.join(&line), String::from_utf8_lossy(&bytes).as_bytes())?;
    let entries = fs::read_dir(path)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
    println!("{entries:?} {:?} {}", fs::metadata(path)?, path.display());
    Err(env::var(line)?.into())
}

#[inline(never)]
fn network(address: &str) -> io::Result<()> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(&Command::new(address).arg("-v").args(["a", "b"]).output()?.stdout)?;
    stream.read_to_string(&mut reply)?;
    UdpSocket::bind(address)?.send_to(reply.as_bytes(), address)?;
    println!("{:?} {:?}", TcpListener::bind(address)?.accept()?, address.to_socket_addrs()?);
    Ok(())
}

#[inline(never)]
fn threads(words: Vec<String>) {
    static START: OnceLock<time::Instant> = OnceLock::new();
    let (sender, receiver) = mpsc::channel();
    let shared = Arc::new((Mutex::new(Vec::new()), RwLock::new(0)));
    let own = shared.clone();
    let worker = thread::spawn(move || {
        for word in words {
            *own.1.write().unwrap() += 1;
            own.0.lock().unwrap().push(word.len());
            sender.send(word).unwrap();
        }
    });
    println!(
        "{:?} {:?}",
        receiver.iter().collect::<Vec<_>>(),
        START.get_or_init(time::Instant::now).elapsed()
    );
    worker.join().unwrap();
    println!("{shared:?}");
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = env::args().collect();
    collections(parsed::<i32>(&words));
    collections(parsed::<u64>(&words));
    collections(parsed::<u16>(&words).into_iter().zip(words.clone()).collect());
    println!("{:?}", parsed::<f64>(&words));
    text(&words[1]);
    files(Path::new(&words[2]))?;
    network(&words[3])?;
    threads(words);
    Ok(())
}
