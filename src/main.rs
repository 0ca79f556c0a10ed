fn main() -> std::process::ExitCode {
    proudman::cli::main()
}
