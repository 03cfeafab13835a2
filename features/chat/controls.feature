@for:chat @one-host @one-channel
Feature: Commands, buttons and answers
  A command, a button or an answer has its effect, and no other.

  Scenario: A request that quotes commands is a request
    Given the agent will say something
    When Ann sends a request that quotes the plugin's commands
    Then Ann sees the whole reply, once

  @channel:telegram @channel:discord
  Scenario: A button press is acknowledged
    Given the agent will need approval to run "npm publish"
    And Ann sends a request
    And Ann is asked for approval
    When Ann approves by button
    Then the bot acknowledges every button press

  Scenario: A free question takes one text as its answer
    Given the agent will ask "What shall the release be called?"
    And Ann sends a request
    And Ann sees the question with all its options
    When Ann sends a sticker
    Then Ann's turn keeps waiting
    When Ann says "Autumn edition"
    Then Ann's turn gets the answer "Autumn edition"
    And Ann's turn completes
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: A stop has a valid cause and keeps the web user's queued request
    Given the agent will work for 45 seconds
    And Ann sends a request
    And Ann's turn has started
    And the agent will say something
    And the web user sends a request in Ann's session
    When Ann cancels the turn
    Then Ann's turn is stopped with a valid cause
    # After a turn is cancelled, DSH does not process its inbox until the next message arrives.
    When Ann sends a request
    Then the web user's turn completes

  Scenario: An approval among parallel calls shows the call that asks
    Given the agent will call "web_fetch" with {"url": "https://example.com/release-notes"}
    And the agent will need approval for the call, because "The site is outside the sandbox."
    And the agent will make the next call at once
    And the agent will call "read" with {"file_path": "notes.md"}
    And the agent will get "ok" after 20 seconds
    When Ann sends a request
    Then Ann sees "https://example.com/release-notes"
    When Ann approves
    Then Ann's command is allowed
