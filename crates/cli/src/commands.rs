//! What the help says of each command.

pub(crate) struct Command {
    pub name: &'static str,
    pub operands: &'static str,
    pub summary: &'static str,
    pub details: &'static str,
}

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "up",
        operands: "[FLAGS]",
        summary: "Start a server that needs nothing, and write a kubeconfig for it",
        details: "\
It takes any of the server's flags, which `pintle flags` describes. The usual ones:

  --data-dir DIR     Where the objects, keys and kubeconfig are kept
  --in-memory        Keep no objects
  --secure-port N    The port, by default 6443
  --bind-address IP  The address, by default 127.0.0.1
  --backup-dir DIR   Take backups on a schedule

Flags can also be written, one on each line, in pintle.conf in the data directory.",
    },
    Command {
        name: "check",
        operands: "[up] [FLAGS]",
        summary: "Check flags and their files, and print all that they come to",
        details: "\
It refuses what a start with the same words would, but listens nowhere and changes nothing. It
does not try the port or load the store. What it prints can be used as pintle.conf.",
    },
    Command {
        name: "kubeconfig",
        operands: "--user NAME|--bootstrap",
        summary: "Print a kubeconfig for a colleague, or for kubelets that are to join",
        details: "\
  --user NAME     Make a certificate for this user. It cannot be revoked.
  --group NAME    A group of that user; it can be repeated
  --bootstrap     Make a token with which kubelets join. The server must be running.
  --ttl TIME      How long it is valid, by default 24h
  --server URL    The server's address, if its holder is on another machine
  --data-dir DIR  That of `pintle up`",
    },
    Command {
        name: "rotate",
        operands: "STEP [--data-dir DIR]",
        summary: "Replace the authority or the signing key of `pintle up`",
        details: "\
  status              Say which keys there are, and when they end
  authority prepare   Make a new authority, and trust both
  authority switch    Sign with the new one
  authority finish    Trust the old one no more
  signing-key switch  Sign tokens with a new key, and accept those of both
  signing-key finish  Accept the old one's no more

A step takes effect when the server is restarted, and says what to do before the next.",
    },
    Command {
        name: "backup",
        operands: "FILE [STORE]",
        summary: "Copy a store, which may be serving, and its keys to a file",
        details: "\
FILE must be new; - is standard output. It holds the cluster's private keys, and never an
encryption key.

A store is --data-dir DIR, by default that of `pintle up`, or --etcd-servers URLS with the
--etcd-* flags. A directory whose server runs on etcd stands for that etcd.",
    },
    Command {
        name: "restore",
        operands: "FILE [STORE]",
        summary: "Fill an empty store from a backup or a snapshot of etcd",
        details: "\
FILE may be - for standard input. The backup's keys go into the data directory. If it is
interrupted, no server starts on the store until it has been run again.

A store is --data-dir DIR, by default that of `pintle up`, or --etcd-servers URLS with the
--etcd-* flags. A directory whose server runs on etcd stands for that etcd.",
    },
    Command {
        name: "verify",
        operands: "FILE",
        summary: "Check a backup, and say when and from what it was taken",
        details: "\
FILE may be - for standard input, or a snapshot of etcd with --etcd-prefix.",
    },
    Command {
        name: "objects",
        operands: "list|get|remove [KEY...]",
        summary: "Look into a backup or a store, without a server",
        details: "\
  list [PREFIX...]  Print each key, with its size and its encryption key
  get KEY...        Print objects as YAML, for `kubectl create -f -`
  remove KEY...     Delete objects from a stopped embedded store, as they are: no finalizer runs

A KEY is like configmaps/default/settings. With a slash at its end, it stands for all below it.

  --from FILE                        Read a backup or a snapshot of etcd
  --encryption-provider-config FILE  Decrypt with these keys

A store is --data-dir DIR, by default that of `pintle up`, or --etcd-servers URLS with the
--etcd-* flags. A directory whose server runs on etcd stands for that etcd.",
    },
    Command {
        name: "migrate",
        operands: "--to etcd|embedded STORES",
        summary: "Copy between --data-dir and --etcd-servers",
        details: "\
Stop all servers first. The destination must be empty. If it is interrupted, no server starts
there until it has been run again. After --to etcd it prints kube-apiserver's command line.",
    },
    Command {
        name: "recover",
        operands: "[--data-dir DIR]",
        summary: "Go on without the writes that a damaged log has lost",
        details: "\
Use it when a start is refused for lost writes, and no backup is recent enough.",
    },
    Command {
        name: "top",
        operands: "[FLAGS]",
        summary: "Show the busiest clients of a running server",
        details: "\
It covers the last one to two minutes. A watch counts when it opens, and its bytes when it ends.

  --by LIST          Group by any of user, agent, verb and resource; by default, all four
  --sort COLUMN      requests, failures, bytes or seconds; by default, requests
  --limit N          How many rows; by default, 20
  --kubeconfig FILE  Which server, and as whom; by default, the kubeconfig of `pintle up`
  --data-dir DIR     The directory that has that kubeconfig

The user needs `get` on the URL /debug/pintle/top.",
    },
    Command {
        name: "changes",
        operands: "[FLAGS]",
        summary: "Search the record of who wrote or deleted which object",
        details: "\
It reads the record's files, so the server need not run. The oldest change comes first.

  --since TIME, --until TIME  Such as 2030-01-31T03:00:00Z, or 90m for that long ago
  --user NAME                 Who wrote, or who impersonated them
  --action ACTION             create, update, delete or mark-deleted, which delete includes
  --resource PLURAL           Such as pods or deployments.apps
  --namespace NAME, --name NAME
  --limit N                   Only the last N; by default, 1000
  --json                      One JSON object on each line
  --data-dir DIR              By default, that of `pintle up`
  --changes-dir DIR           The record's own directory, if the server was given one",
    },
    Command {
        name: "run",
        operands: "[FLAGS] -- COMMAND",
        summary: "Run a command against a scratch server, and exit as it does",
        details: "\
The command gets KUBECONFIG. It takes any of the server's flags, and:

  --simulate N  Simulate N nodes, a scheduler and the workload controllers
  --load PATH   Apply the objects in a file or a folder first; it can be repeated
  --tethered    In place of a command: print the kubeconfig's path, and serve until standard input ends",
    },
    Command {
        name: "envtest",
        operands: "DIR",
        summary: "Fill a folder for controller-runtime's KUBEBUILDER_ASSETS",
        details: "\
It prints the variable to export. Tests that use envtest then run on pintle, unchanged.",
    },
    Command {
        name: "completions",
        operands: "bash|zsh|fish",
        summary: "Print a shell's completions",
        details: "\
For bash: source <(pintle completions bash)",
    },
    Command {
        name: "flags",
        operands: "",
        summary: "Describe every flag",
        details: "\
It prints Markdown.",
    },
];
