@for:hand-over
Feature: Arming
  When a session is full enough, the plugin offers a card. The stock models have a window of about a million tokens.

  @AC-01
  Scenario: Nothing arms while hand-over is switched off
    Given hand-over is switched off
    When the old session reaches 990,000 tokens
    Then no card is offered
    And the plugin reports that hand-over is switched off

  @AC-02
  Scenario: The plan and the ledger are no second switch
    Given the round is A
    Then the plugin reports that hand-over is switched on
    When the old session reaches 800,000 tokens
    Then a card is offered for the old session

  @AC-03
  Scenario Outline: It arms at the threshold, and not below
    Given the hand-over threshold is <threshold>
    When the old session reaches a level of <below>
    Then no card is offered
    When the old session reaches a level of <threshold>
    Then a card is offered for the old session

    Examples:
      | threshold | below |
      | 0.05      | 0.049 |
      | 0.75      | 0.74  |

  @AC-03
  Scenario: The level is a share of the model's own window
    Given the model "vendor/large" has a window of 2,000,000 tokens
    When the old session reaches 1,000,000 tokens
    Then the plugin reports a level of 0.5 for the old session
    And no card is offered
    When the old session reaches 1,500,000 tokens
    Then a card is offered for the old session

  @AC-04
  Scenario: The threshold moves only the moment of arming
    Given the hand-over threshold is 0.05
    When the old session reaches a level of 0.4
    Then a card is offered for the old session
    And the plugin reports a level of 0.4 for the old session
    And the plugin gives no advisory, and writes no ledger

  @AC-04
  Scenario: A window set by hand moves the level, the advisory and the ledger too
    Given the plugin takes the window to be 500,000 tokens
    When the old session reaches 400,000 tokens
    Then a card is offered for the old session
    And the plugin reports a level of 0.8 for the old session
    And the plugin gives an advisory, and writes a ledger by itself

  @AC-05 @AC-06
  Scenario: The card waits until the model is known, and comes as the first turn stops
    # The request alone exceeds the threshold for the context window that a plugin assumes for an unknown model.
    Given the hand-over threshold is 0.05
    And the context will hold 70,000 tokens
    And the agent will take 20 seconds to say "I have read it all."
    When the web user pastes 40,000 characters in the old session
    And 15 seconds pass
    Then no card has been offered so far
    And the web user's turn completes
    And a card is offered for the old session

  @AC-37
  Scenario: An edited config takes effect when it is asked for
    Given the plugin has started
    When hand-over is switched off
    And the plugin is asked for its config
    Then the plugin reports that hand-over is switched off
    When the old session reaches 800,000 tokens
    Then no card is offered
    When hand-over is switched on
    And the plugin is asked for its config
    And the old session reaches 800,000 tokens
    Then a card is offered for the old session

  @AC-37
  Scenario: An edited config takes effect after a restart
    Given the plugin has started
    When hand-over is switched off
    And the host restarts
    Then the plugin reports that hand-over is switched off
