pub mod audit;
pub mod fetch;
pub mod mask;
pub mod secrets;
