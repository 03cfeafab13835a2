@IN-05 @one-channel
Feature: A stream in one block
  From 0.1.5 on, DSH sends streamed text on agent/assistant-stream, and no longer logs it as assistant/chunk.

  Scenario: A slow reply shows while it is written
    Given the agent will take 20 seconds to say "All 214 tests pass, and the release notes are ready for review."
    When Ann sends a request
    Then Ann sees the reply begin before the turn ends
