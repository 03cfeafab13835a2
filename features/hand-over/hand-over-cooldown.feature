@for:hand-over @long @each-host
Feature: The cooldown and the latch
  After a hand-over no session gets a card for a while, and the old one never does again. The titles give the default
  cooldown, and the steps use the profile's.

  @AC-11
  Scenario: No card comes just before 30 minutes have passed, and one comes just after
    Given the old session reaches 800,000 tokens
    And the web user agrees to the hand-over
    When the cooldown is about to end
    And the other session reaches 800,000 tokens
    Then no card has been offered so far
    When the cooldown has ended
    And the other session reaches 800,000 tokens
    Then a card is offered for the other session

  @AC-11
  Scenario: A smaller cooldown shortens the wait
    Given the hand-over cooldown is 2 minutes
    And the old session reaches 800,000 tokens
    And the web user agrees to the hand-over
    When the cooldown is about to end
    And the other session reaches 800,000 tokens
    Then no card has been offered so far
    When the cooldown has ended
    And the other session reaches 800,000 tokens
    Then a card is offered for the other session

  @AC-11
  Scenario: A restart does to the cooldown what the profile says
    Given the old session reaches 800,000 tokens
    And the web user agrees to the hand-over
    When it is 1 minute since the hand-over
    And the host restarts
    And the other session reaches 800,000 tokens
    Then a card is offered for the other session, unless the cooldown survives a restart

  @AC-34
  Scenario: A session that was handed over never arms again
    Given the old session reaches 800,000 tokens
    And the web user agrees to the hand-over
    When the cooldown has ended
    And the old session reaches 900,000 tokens
    Then no card is offered

  @AC-34
  Scenario: The latch outlasts a restart
    Given the old session reaches 800,000 tokens
    And the web user agrees to the hand-over
    When the cooldown has ended
    And the host restarts
    And the old session reaches 900,000 tokens
    Then no card is offered
