"""Text in, text out: batching, model directories, streams, and the engines that run exports."""
