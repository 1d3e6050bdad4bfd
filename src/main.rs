fn main() -> std::process::ExitCode {
    taintgate::cli::run(std::env::args_os().collect())
}
