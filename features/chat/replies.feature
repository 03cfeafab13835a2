@for:chat
Feature: Replies
  What the agent says reaches the chat that asked: whole, once and in order.

  @IM-30 @sparse
  Scenario Outline: A plain reply arrives
    Given the agent will say something in <language>
    When Ann sends a request in <language>
    Then Ann sees the whole reply, once
    And the agent has run 1 turn

    Examples:
      | language |
      | English  |
      | Chinese  |

  @IM-30 @sparse
  Scenario: A slowly streamed reply arrives
    Given the agent will think "The user wants a summary."
    And the agent will take 6 seconds to say "All 214 tests pass, and the release notes are ready for review."
    When Ann sends a request
    Then Ann sees the whole reply, once
    And Ann is left with no draft of the reply

  @IM-30 @IN-05 @sparse
  Scenario: A slow reply shows while it is written
    Given the agent will take 20 seconds to say "All 214 tests pass, and the release notes are ready for review."
    When Ann sends a request
    Then Ann sees the reply begin before the turn ends
    And Ann sees the whole reply, once

  @IN-10 @sparse
  Scenario: Text written in several steps all arrives
    Given the agent will say "The first file has two syntax errors."
    And the agent will use a tool
    And the agent will say "The second file is clean."
    And the agent will use a tool
    And the agent will say "That is all."
    When Ann sends a request
    Then Ann sees the whole reply, once

  @one-host @one-channel
  Scenario: Texts of successive steps stay apart
    Given the agent will say "Reading the test log"
    And the agent will use a tool
    And the agent will say "All 214 tests pass"
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-17
  Scenario: A reply too big for one message arrives whole
    Given the agent will say 9000 characters in Chinese
    When Ann sends a request in Chinese
    Then Ann sees the whole reply, once

  @IM-30 @sparse
  Scenario: A chat keeps its session
    Given Ann has talked to the agent before
    And the agent will say something
    When Ann sends a request
    Then Ann sees the reply to each request, once
    And Ann's requests share one session

  @sparse
  Scenario: A request sent during a turn is not lost
    Given the agent will work for 5 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    And the agent will say something
    When Ann sends a request
    Then Ann sees the reply to each request, once

  @IN-17
  Scenario: No emoji is cut where a long reply is split
    Given the agent will say 9000 characters with emoji
    When Ann sends a request in Chinese
    Then Ann sees the whole reply, once
