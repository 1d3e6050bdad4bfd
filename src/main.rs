fn main() -> std::process::ExitCode {
    taintgate::cli::run()
}
